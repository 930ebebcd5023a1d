// gates/peer/exchanges.h: what a server was asked and what it answered, fetched or read from a file.
#pragma once

#include <vector>

#include "gates/peer/client.h"
#include "host/json/json.h"

namespace nf {

// In a file, each is a line: {"request": ..., "response": ..., "under_load": true}.
struct Exchange {
  std::string request;      // a completion's JSON or, if it has "messages", a chat completion's
  bool under_load = false;  // others were sent at the same time
  std::string response{};   // empty until it is fetched
};

std::vector<Exchange> read_exchanges(const std::string& path);
// Leaves out those with no response.
std::string lines_of_exchanges(const std::vector<Exchange>& exchanges);

// Every request once; then the first few again, one at a time; and then those all at once.
std::vector<Exchange> plan_exchanges(const std::vector<std::string>& requests);
// Copies in the responses of an unfinished run of the same plan. Those of any other run are an Error.
void resume_exchanges(const std::vector<Exchange>& saved, std::vector<Exchange>& plan);
// Fetches each response that is missing. It drops the requests for an endpoint that the server lacks. After an Error,
// what has come is still there.
void fetch_exchanges(ApiClient& client, std::vector<Exchange>& plan);

}  // namespace nf
