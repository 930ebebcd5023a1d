// cli/commands/serve.cpp: nofloat serve.
#include <csignal>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "host/http/api_keys.h"
#include "host/openai/api.h"
#include "host/settings/input.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace nf::cli {
namespace {

constexpr const char* kKeyVariable = "NOFLOAT_API_KEY";
constexpr uint32_t kSpareConnections = 128;  // for clients that are idle, or still sending

constexpr Flag kListenHost{"", "--host", "ADDRESS",
                           "where to listen (default 127.0.0.1); any but loopback needs an API key"};
constexpr Flag kListenPort{"", "--port", "N", "the port; 0 takes a free one (default 8080)"};
constexpr Flag kApiKey{"", "--api-key", "KEY,...",
                       "keys that clients must give; other users can see this flag, but not NOFLOAT_API_KEY",
                       Flag::kRepeats};
constexpr Flag kApiKeyFile{"", "--api-key-file", "FILE", "such keys, one on each line"};
constexpr Flag kAllowHost{"", "--allow-host", "NAME", "answer requests with this Host too; may be repeated",
                          Flag::kRepeats};
constexpr Flag kAllowOrigin{"", "--allow-origin", "URL", "let pages of this origin call; may be repeated",
                            Flag::kRepeats};
constexpr Flag kServeParallel{"-np", "--parallel", "N", "how many replies are generated at once (default 8)"};
constexpr Flag kQueue{"", "--queue", "N", "how many more requests may wait (default 128)"};
constexpr Flag kClientTimeout{"-to", "--timeout", "N", "seconds for which a client may be idle or stall (default 30)"};
constexpr Flag kLogRequests{"-v", "--verbose", "", "log each request's endpoint and status"};
constexpr Flag kServeContext{"-c", "--ctx-size", "N", "tokens of context for each reply (default: the model's limit)"};

std::atomic<bool> asked_to_stop;

// A second signal ends the process at once.
void on_stop_signal(int /*signal*/) {
  asked_to_stop = true;
  std::signal(SIGINT, SIG_DFL);
  std::signal(SIGTERM, SIG_DFL);
}

// Left alone, glibc raises this threshold, and each thread's heap then keeps the memory of the largest request it has
// seen.
void return_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
#endif
}

std::vector<std::string> read_api_keys(const Arguments& arguments) {
  std::vector<std::string> keys;
  const auto add = [&keys](const std::vector<std::string>& more) { keys.insert(keys.end(), more.begin(), more.end()); };
  for (const std::string& list : arguments.all(kApiKey)) add(http::keys_in_list(list, kApiKey.name()));
  if (const auto path = arguments.text(kApiKeyFile)) add(http::keys_in_file(*path));
  if (const char* const list = std::getenv(kKeyVariable); list != nullptr && keys.empty())
    add(http::keys_in_list(list, kKeyVariable));
  return keys;
}

http::Access read_access(const Arguments& arguments, const std::string& host, const std::string& address) {
  http::Access access{http::is_loopback_address(address), arguments.all(kAllowHost), arguments.all(kAllowOrigin),
                      read_api_keys(arguments)};
  if (!access.on_loopback && access.keys.empty()) {
    throw Error("other machines can reach " + printable(host) + ", so it needs an API key: set " + kKeyVariable +
                ", or give --api-key-file");
  }
  for (const std::string& origin : access.origins) {
    if (origin.find("://") == std::string::npos)
      throw Error("--allow-origin takes an origin like http://localhost:3000, not \"" + printable(origin) + "\"");
  }
  if (access.on_loopback || !access.hosts.empty()) access.hosts.push_back(host);
  return access;
}

int serve(const Arguments& arguments) {
  const std::string host = arguments.has(kListenHost) ? arguments.required(kListenHost) : "127.0.0.1";
  const std::string address = http::Socket::resolve(host);
  openai::ApiOptions options{.access = read_access(arguments, host, address),
                             .places = read_parallel(arguments) + arguments.integer(kQueue, 128U, 0U, 4096U)};
  if (arguments.has(kLogRequests)) options.log = note;
  const http::Limits limits{.connections = options.places + kSpareConnections,
                            .timeout = std::chrono::seconds(arguments.integer(kClientTimeout, 30U, 1U, 86400U))};
  // A port that is in use shows before the model loads, and connections are refused until it has.
  http::Socket listener =
      http::Socket::bind(address, static_cast<uint16_t>(arguments.integer(kListenPort, 8080U, 0U, 65535U)));
  return_freed_memory();
  openai::Models models(arguments);
  openai::Api api(models, std::move(options));
  std::signal(SIGINT, on_stop_signal);
  std::signal(SIGTERM, on_stop_signal);
  listener.listen();

  const bool is_ipv6 = address.find(':') != std::string::npos;
  std::string url = is_ipv6 ? "http://[" : "http://";
  print(url.append(address).append(is_ipv6 ? "]:" : ":").append(std::to_string(listener.port())).append("\n"));
  http::serve(std::move(listener), limits, api, asked_to_stop);
  return kDone;
}

}  // namespace

Command serve_command() {
  return {"serve",
          "Serve OpenAI's HTTP API",
          "(-m FILE | -hf OWNER/NAME) [flags]",
          {model_flags(),
           {"Served models",
            {openai::kAlias, openai::kEmbedModel, openai::kEmbedRepository, openai::kRerankModel,
             openai::kRerankRepository}},
           {"Access", {kListenHost, kListenPort, kApiKey, kApiKeyFile, kAllowHost, kAllowOrigin}},
           {"Load", {kServeParallel, kQueue, openai::kCacheRam, kClientTimeout, kLogRequests}},
           {"Chat", {std::begin(kChatFlags), std::end(kChatFlags)}},
           draft_flags(),
           engine_flags(kMode, kServeContext)},
          {"nofloat serve -hf HuggingFaceTB/SmolLM2-135M-Instruct", "nofloat serve -m model.gguf --mode w8a8 --port 0",
           "nofloat serve -m chat.gguf --hf-repo-embed sentence-transformers/all-MiniLM-L6-v2",
           "nofloat serve -m model.gguf --host 0.0.0.0 --api-key-file keys.txt"},
          serve};
}

}  // namespace nf::cli
