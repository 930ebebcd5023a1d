// gates/peer/exchanges.cpp: the file of responses, and the order in which a server is asked.
#include "gates/peer/exchanges.h"

#include <algorithm>
#include <future>
#include <set>

#include "host/json/json_values.h"
#include "host/json/json_writer.h"
#include "host/os/files.h"
#include "host/os/progress.h"
#include "host/text/saved_text.h"

namespace nf {
namespace {

constexpr size_t kRepeated = 4;
constexpr size_t kAtOnce = 8;

std::string_view endpoint_of(const Exchange& exchange) {
  return JsonDocument(exchange.request, "request").root()["messages"].found() ? "chat/completions" : "completions";
}

// False if the server lacks the endpoint.
bool fetch_one(ApiClient& client, Exchange& exchange) {
  const std::optional<std::string> body = client.ask(endpoint_of(exchange), exchange.request);
  if (body) exchange.response = to_text(JsonDocument(*body, "the server's answer").root());
  return body.has_value();
}

}  // namespace

std::vector<Exchange> read_exchanges(const std::string& path) {
  const std::string bytes = read_file(path);
  std::vector<Exchange> exchanges;
  uint64_t number = 1;
  for (std::string_view rest = utf8_text(bytes, path); !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(min(line.size() + 1, rest.size()));
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    const JsonDocument document(std::string(line), path, number);
    const Json root = document.root();
    for (const char* key : {"request", "response"}) {
      if (!root[key].is_object()) root[key].fail("should be an object");
    }
    exchanges.push_back({to_text(root["request"]), root["under_load"].boolean(false), to_text(root["response"])});
  }
  if (exchanges.empty()) throw Error(printable(path) + " holds no response");
  return exchanges;
}

std::string lines_of_exchanges(const std::vector<Exchange>& exchanges) {
  std::string lines;
  for (const Exchange& exchange : exchanges) {
    if (exchange.response.empty()) continue;
    JsonWriter json;
    json.begin_object().key("request").raw(exchange.request).key("response").raw(exchange.response);
    if (exchange.under_load) json.member("under_load", true);
    lines.append(json.end_object().text()).append("\n");
  }
  return lines;
}

std::vector<Exchange> plan_exchanges(const std::vector<std::string>& requests) {
  std::vector<Exchange> plan;
  plan.reserve(requests.size() + kRepeated + kAtOnce);
  for (const std::string& request : requests) plan.push_back({request});
  for (size_t i = 0; i < min(kRepeated, requests.size()); ++i) plan.push_back({requests[i]});
  for (size_t i = 0; i < kAtOnce; ++i) plan.push_back({requests[i % requests.size()], true});
  return plan;
}

void resume_exchanges(const std::vector<Exchange>& saved, std::vector<Exchange>& plan) {
  // Those under load come last, so a run that has them all is finished. To use it would leave the server untested.
  if (static_cast<size_t>(std::ranges::count(saved, true, &Exchange::under_load)) != 0)
    throw Error("--responses is of a finished run: leave out --url to score it, or --responses to ask the server anew");
  for (const Exchange& earlier : saved) {
    const auto same = std::ranges::find_if(plan, [&earlier](const Exchange& planned) {
      return planned.response.empty() && !planned.under_load && planned.request == earlier.request;
    });
    if (same == plan.end()) throw Error("--responses is of other requests: give the inputs and flags of that run");
    same->response = earlier.response;
  }
}

void fetch_exchanges(ApiClient& client, std::vector<Exchange>& plan) {
  ProgressLine progress("gate peer: asking");
  std::set<std::string_view> lacking;
  for (size_t i = 0; i < plan.size() && !plan[i].under_load; progress.update(++i, plan.size())) {
    const std::string_view endpoint = endpoint_of(plan[i]);
    if (plan[i].response.empty() && !lacking.contains(endpoint) && !fetch_one(client, plan[i]))
      lacking.insert(endpoint);
  }
  std::erase_if(plan,
                [&lacking](const Exchange& one) { return one.response.empty() && lacking.contains(endpoint_of(one)); });
  if (plan.empty()) throw Error("the server has no endpoint for completions at that --url");

  // These count only together, so none is kept unless all come.
  const auto load = std::ranges::find(plan, true, &Exchange::under_load);
  std::vector<Exchange> together(load, plan.end());
  std::vector<std::future<bool>> pending;
  pending.reserve(together.size());
  for (Exchange& exchange : together)
    pending.push_back(std::async(std::launch::async, fetch_one, std::ref(client), std::ref(exchange)));
  for (std::future<bool>& one : pending) {
    if (!one.get()) throw Error("under load, the server lacks an endpoint that it had");
  }
  std::ranges::copy(together, load);
}

}  // namespace nf
