// host/openai/api.cpp: takes a request from its head to its endpoint, and the answer back.
#include "host/openai/api.h"

#include <algorithm>
#include <charconv>

#include "host/os/file_watch.h"

namespace nf::openai {
namespace {

constexpr std::string_view kJsonType = "application/json";
constexpr std::string_view kEventsType = "text/event-stream";
constexpr std::string_view kModelPath = "/v1/models/";

struct Route {
  std::string_view path;
  std::string (*endpoint)(Call&);  // null for GET
};

constexpr Route kRoutes[] = {{"/v1/chat/completions", chat_completions},
                             {"/v1/completions", completions},
                             {"/v1/responses", responses},
                             {"/v1/embeddings", embeddings},
                             {"/v1/rerank", rerank},
                             {"/tokenize", tokenize_text},
                             {"/detokenize", detokenize_ids},
                             {"/health", nullptr},
                             {"/v1/models", nullptr},
                             {kModelPath, nullptr}};

const Route* find_route(std::string_view path) {
  const Route* const route = std::ranges::find(kRoutes, path.starts_with(kModelPath) ? kModelPath : path, &Route::path);
  return route != std::end(kRoutes) ? route : nullptr;
}

[[noreturn]] void refuse_path(std::string_view path) {
  const bool lacks_version = find_route(std::string("/v1").append(path)) != nullptr;
  throw http::Refusal(404,
                      "there is nothing at " + printable(path) + (lacks_version ? ": end the base URL with /v1" : ""),
                      "unknown_url");
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<uint8_t>(text[i]);
    if (byte == '%' && i + 2 < text.size()) {
      std::from_chars(&text[i + 1], &text[i + 1] + 2, byte, 16);
      i += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

class QueuePlace {
 public:
  QueuePlace(std::atomic<size_t>& taken, size_t limit) : taken_(taken) {
    for (size_t seen = taken; seen < limit;) {
      if (taken.compare_exchange_weak(seen, seen + 1)) return;
    }
    throw http::Refusal(503, "the queue is full: " + std::to_string(limit) + " requests run or wait",
                        "server_is_overloaded");
  }
  QueuePlace(const QueuePlace&) = delete;
  QueuePlace& operator=(const QueuePlace&) = delete;
  ~QueuePlace() { --taken_; }

 private:
  std::atomic<size_t>& taken_;
};

class HttpCaller : public Caller {
 public:
  explicit HttpCaller(http::Connection& connection) : connection_(connection) {}

  void check() override { connection_.check_client(); }
  void add_header(std::string_view name, std::string_view value) override { connection_.add_header(name, value); }
  void stream(std::string_view events) override {
    before_sending();
    connection_.stream(kEventsType, events);
  }
  void respond(std::string_view body) {
    before_sending();
    connection_.respond(200, kJsonType, body);
  }

 private:
  void before_sending() {
    exit_if_mapped_file_changed();
    if (connection_.status() != 0) return;
    const auto elapsed = std::chrono::duration_cast<http::Milliseconds>(http::Clock::now() - started_);
    add_header("OpenAI-Processing-Ms", std::to_string(elapsed.count()));
  }

  http::Connection& connection_;
  http::Clock::time_point started_ = http::Clock::now();
};

// An Error that is not yet a Refusal comes from reading the request.
std::string run_endpoint(const Route& route, Call& call) try {
  return route.endpoint(call);
} catch (const http::ClientGone&) {
  throw;
} catch (const http::Refusal&) {
  if (!call.events.empty()) call.caller.stream(call.events);
  throw;
} catch (const Error& error) {
  throw http::Refusal(400, error.what(), "invalid_value", call.fields.current());
}

JsonDocument parse_body(std::string body) try {
  JsonDocument document(std::move(body), "request");
  if (!document.root().is_object()) document.root().fail("should be an object");
  return document;
} catch (const Error& error) {
  throw http::Refusal(400, error.what(), "invalid_json");
}

}  // namespace

// The place is freed before the last bytes go, so a client that has its answer never finds itself in the way.
std::optional<std::string> Api::post(std::string_view path, std::string body, Caller& caller) {
  const Route* const route = find_route(path);
  if (route == nullptr || route->endpoint == nullptr) refuse_path(path);
  std::optional<QueuePlace> place(std::in_place, places_taken_, options_.places);
  const JsonDocument document = parse_body(std::move(body));
  Call call{models_, scheduler_, caller, Fields(document.root())};
  std::string answer = run_endpoint(*route, call);
  place.reset();
  if (!call.streamed) return answer;
  caller.stream(call.events);
  return {};
}

std::string Api::describe_models(std::string_view path) const {
  const bool lists = !path.starts_with(kModelPath);
  JsonWriter json;
  if (lists) json.begin_object().member("object", "list").key("data").begin_array();
  for (const std::string& name : models_.names()) {
    if (!lists && name != percent_decoded(path.substr(kModelPath.size()))) continue;
    json.begin_object().member("id", name).member("object", "model").member("created", 0);
    json.member("owned_by", "nofloat").end_object();
  }
  if (json.text().empty())
    throw http::Refusal(404, "there is no such model: see /v1/models", "model_not_found", "model");
  return (lists ? json.end_array().end_object() : json).text();
}

void Api::handle(http::Connection& connection) try {
  if (!options_.access.admit(connection)) return;
  const http::Head& head = connection.head();
  if (head.path != "/health") options_.access.check_key(head);
  const Route* const route = find_route(head.path);
  if (route == nullptr) refuse_path(head.path);
  const std::string_view method = route->endpoint != nullptr ? "POST" : "GET";
  if ((head.method == "HEAD" ? "GET" : head.method) != method) {
    connection.add_header("Allow", method);
    throw http::Refusal(405, std::string(route->path).append(" takes ").append(method), "method_not_allowed");
  }
  std::string body = connection.read_body();
  HttpCaller caller(connection);
  if (route->endpoint == nullptr) {
    caller.respond(head.path == "/health" ? R"({"status": "ok"})" : describe_models(head.path));
  } else if (const std::optional<std::string> answer = post(head.path, std::move(body), caller)) {
    caller.respond(*answer);
  } else {
    connection.end_stream();
  }
  log(connection, "200");
} catch (const http::ClientGone&) {
  log(connection, "the client left");
  throw;
}

void Api::refuse(http::Connection& connection, const http::Refusal& refusal) {
  const int status = refusal.status();
  log(connection, std::to_string(status).c_str());
  JsonWriter json;
  json.begin_object().key("error").begin_object().member("message", refusal.what());
  json.member("type", status >= 500 ? "server_error" : "invalid_request_error").key("param");
  (refusal.field().empty() ? json.null() : json.value(refusal.field())).key("code");
  (refusal.name() == nullptr ? json.null() : json.value(refusal.name())).end_object().end_object();
  if (connection.status() != 0) {
    connection.stream(kEventsType, std::string("data: ").append(json.text()).append("\n\n"));
    return connection.end_stream();
  }
  if (status == 401) connection.add_header("WWW-Authenticate", "Bearer");
  if (status == 503) connection.add_header("Retry-After", "1");
  connection.respond(status, kJsonType, json.text());
}

void Api::log(const http::Connection& connection, const char* result) const {
  if (!options_.log) return;
  const Route* const route = find_route(connection.head().path);
  options_.log(std::string(route != nullptr ? route->path : "(no endpoint)").append(": ").append(result));
}

}  // namespace nf::openai
