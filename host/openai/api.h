// host/openai/api.h: OpenAI's HTTP API: its routes, its queue and the form of its errors.
#pragma once

#include "host/http/access.h"
#include "host/http/server.h"
#include "host/openai/call.h"

namespace nf::openai {

struct ApiOptions {
  http::Access access{};
  size_t places = 64;  // for requests that run or wait
  // Gets a line for each request, with nothing that the client wrote in it. It may be empty.
  std::function<void(std::string_view)> log{};
};

class Api : public http::Handler {
 public:
  // The models must outlive it, and nothing else may run them.
  Api(Models& models, ApiOptions options)
      : models_(models), options_(std::move(options)), scheduler_(models.engine()) {}

  void handle(http::Connection& connection) override;
  void refuse(http::Connection& connection, const http::Refusal& refusal) override;

  // A POST without HTTP. It returns the body, or nothing if that was streamed. A fault is a Refusal.
  std::optional<std::string> post(std::string_view path, std::string body, Caller& caller);

 private:
  std::string describe_models(std::string_view path) const;
  void log(const http::Connection& connection, const char* result) const;

  const Models& models_;
  const ApiOptions options_;
  std::atomic<size_t> places_taken_ = 0;
  Scheduler scheduler_;
};

}  // namespace nf::openai
