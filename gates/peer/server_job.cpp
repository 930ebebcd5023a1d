// gates/peer/server_job.cpp: the server generates, we score the same tokens, and a failure is traced to its cause.
#include "gates/peer/server_job.h"

#include <filesystem>

#include "gates/accuracy/distribution_job.h"
#include "gates/accuracy/token_gate.h"
#include "gates/gates.h"
#include "gates/peer/transcript.h"
#include "host/http/api_keys.h"
#include "host/settings/input.h"

namespace nf {
namespace {

constexpr Flag kPeerModel{"", "--peer-model", "NAME", "the model to ask for (default: the first that it lists)"};
constexpr Flag kPeerKeyFile{"", "--api-key-file", "FILE", "holds its key (default: the variable NOFLOAT_PEER_KEY)"};
constexpr Flag kReplyTokens{"-n", "--n-predict", "N", "tokens in each reply (default 48)"};
constexpr Flag kTopCount{"", "--top-logprobs", "N", "log-probabilities to ask for at each token (default 20)"};
constexpr Flag kPeerTimeout{"", "--timeout", "N", "seconds to wait for a reply (default 600)"};
constexpr Flag kMustRepeat{"", "--must-repeat", "", "fail unless a request always gets the same log-probabilities"};

// Beside kGatePrompts: digits, runs of spaces, contractions, accents and other scripts, on which tokenizers differ.
constexpr const char* kTokenizerPrompts[] = {
    "In 1234567 BC they'd paid   3.50 for  it;\n\n\tWE'LL see why:",
    "Translate into English: \"Zoë trinkt Café in 東京, привет!\" It means",
};

std::string read_peer_key(const Settings& settings) {
  if (const auto path = settings.text(kPeerKeyFile)) return http::keys_in_file(*path)[0];
  const char* const key = std::getenv("NOFLOAT_PEER_KEY");
  return key != nullptr && *key != '\0' ? http::keys_in_list(key, "NOFLOAT_PEER_KEY")[0] : "";
}

std::string peer_model(const Settings& settings, ApiClient& client) {
  if (settings.has(kPeerModel)) return settings.required(kPeerModel);
  const std::optional<std::string> list = client.ask("models");
  if (!list) throw Error("the server lists no models: check --url, or give --peer-model NAME");
  return std::string(JsonDocument(*list, "the server's models").root()["data"].at(0)["id"].string());
}

bool has_chat_template(const nf_model& model, const ChatOptions& options) try {
  const Chat chat(model, options);
  return true;
} catch (const Error&) {
  if (!options.format.empty() || options.source) throw;
  return false;
}

// The members that say what to continue. Each text is a plain prompt, and also a user's message if the model can chat.
std::vector<std::string> read_subjects(const Settings& settings, const nf_model& model, const ChatOptions& chat) {
  std::vector<std::string> texts = settings.all(kPrompt);
  for (const std::string& path : settings.all(kFile)) texts.push_back(read_file(path));
  if (texts.empty() && !settings.has(kIds) && !settings.has(kMessages)) {
    texts.assign(std::begin(kGatePrompts), std::end(kGatePrompts));
    texts.insert(texts.end(), std::begin(kTokenizerPrompts), std::end(kTokenizerPrompts));
  }
  const bool chats = has_chat_template(model, chat);
  std::vector<std::string> subjects;
  for (const std::string& text : texts) {
    if (JsonDocument(json_string(text), "prompt").root().string() != text)
      throw Error("a prompt for a server must be UTF-8");
    subjects.push_back(std::string(R"({"prompt": )").append(json_string(text)).append("}"));
    if (chats)
      subjects.push_back(
          std::string(R"({"messages": [{"role": "user", "content": )").append(json_string(text)).append("}]}"));
  }
  for (const std::vector<Token>& ids : settings.id_lists(kIds))
    subjects.push_back(JsonWriter().begin_object().key("prompt").array(ids).end_object().text());
  for (const std::string& path : settings.all(kMessages)) {
    const JsonDocument document = JsonDocument::read(path);
    Messages::read(document.root());  // refuses what we could not lay out
    const std::string given = to_text(document.root());
    subjects.push_back(document.root().is_object() ? given : std::string(R"({"messages": )").append(given).append("}"));
  }
  return subjects;
}

// Greedy, so that a repeat should be the same without a seed.
std::string request_for(const std::string& subject, const std::string& model, const Settings& settings) {
  const uint32_t top = settings.integer(kTopCount, 20U, 1U, 1000U);
  const JsonDocument document(subject, "request");
  JsonWriter json;
  json.begin_object().member("model", model);
  for (const Json member : document.root()) {
    if (member.key() != "model") json.key(member.key()).raw(to_text(member));
  }
  json.member("max_tokens", settings.integer(kReplyTokens, 48U, 1U, Config::kMaxContext)).member("temperature", 0);
  document.root()["messages"].found() ? json.member("logprobs", true).member("top_logprobs", top)
                                      : json.member("logprobs", top);
  return json.end_object().text();
}

// Fills `exchanges` as it goes.
void ask_server(const Settings& settings, const std::vector<std::string>& subjects, std::vector<Exchange>& exchanges) {
  ApiClient client(settings.required(kUrl), read_peer_key(settings), settings.integer(kPeerTimeout, 600U, 1U, 86400U));
  const std::string model = peer_model(settings, client);
  std::vector<std::string> requests;
  requests.reserve(subjects.size());
  for (const std::string& subject : subjects) requests.push_back(request_for(subject, model, settings));
  std::vector<Exchange> plan = plan_exchanges(requests);
  if (settings.has(kResponses)) resume_exchanges(read_exchanges(settings.required(kResponses)), plan);
  exchanges = std::move(plan);
  fetch_exchanges(client, exchanges);
}

// Replies may have cost time and money. Returns what to tell the user.
std::string keep_responses(const Settings& settings, const std::vector<Exchange>& exchanges) {
  const std::string lines = lines_of_exchanges(exchanges);
  if (lines.empty() || !settings.has(kUrl)) return {};
  const std::string path =
      (std::filesystem::path(settings.text(kOut).value_or("")) / "responses").string() + random_ending(".jsonl");
  write_file(path, lines, IfExists::kFail);
  return "; what was fetched is kept for --responses " + printable(path);
}

// The rows of plain prompts and of chats are also summed apart, since only the second depend on the template.
struct ServerReports {
  DistributionReport all;
  DistributionReport plain;
  DistributionReport chat;
};

struct Cause {
  const char* name;
  std::string reason;
};

std::vector<Cause> find_causes(const Transcript& transcript, const ServerReports& reports) {
  if (!transcript.other_tokenizer.empty())
    return {{"tokenizer", "the server has another tokenizer: " + transcript.other_tokenizer}};
  const Loss& plain = reports.plain.total();
  const Loss& chat = reports.chat.total();
  const bool fails = reports.all.verdict().outcome == Verdict::kFail;
  const bool only_chats_fail = fails && !plain.kl.empty() && reports.plain.verdict().outcome != Verdict::kFail &&
                               plain.mean_kl() < chat.mean_kl() / 10;
  std::vector<Cause> causes;
  if (!transcript.other_template.empty() || only_chats_fail) {
    causes.push_back(
        {"template", "the server has another chat template: " +
                         (!transcript.other_template.empty()
                              ? transcript.other_template
                              : std::string("the mean KL is ") + chat.mean_kl().digits(3) + " in chats, and " +
                                    plain.mean_kl().digits(3) + " after plain prompts")});
  }
  if (fails && !only_chats_fail)
    causes.push_back(
        {"arithmetic",
         "the server has other weights or arithmetic: it reads the same tokens, and gives them other odds"});
  return causes;
}

DistributionReport::Findings findings_of(const Transcript& transcript, const ServerReports& reports, bool must_repeat) {
  DistributionReport::Findings findings{.table = {{"sent again", "same tokens", "same log-probabilities"}}};
  JsonWriter json;
  json.begin_object().key("causes").begin_array();
  for (const Cause& cause : find_causes(transcript, reports)) {
    json.value(cause.name);
    findings.failures.push_back(cause.reason);
  }
  json.end_array().key("repeats").begin_object();
  const auto add_repeats = [&](const char* key, const std::string& name, const Repeats& repeats) {
    json.key(key).begin_object().member("requests", repeats.count).member("same_tokens", repeats.same_tokens);
    json.member("same_logprobs", repeats.same_logprobs).end_object();
    const auto share = [&repeats](uint32_t count) {
      return std::to_string(count) + " of " + std::to_string(repeats.count);
    };
    findings.table.push_back({name, share(repeats.same_tokens), share(repeats.same_logprobs)});
    if (must_repeat && (repeats.count == 0 || repeats.same_logprobs != repeats.count))
      findings.failures.push_back("the server repeats " + share(repeats.same_logprobs) + " replies " + name);
  };
  add_repeats("alone", "alone", transcript.alone);
  add_repeats("under_load", "under load", transcript.under_load);
  json.end_object();
  for (const auto& [key, part] : {std::pair("plain", &reports.plain), {"chat", &reports.chat}}) {
    json.key(key).begin_object().member("rows", part->total().kl.size());
    json.member("mean_kl", part->total().mean_kl().digits()).end_object();
  }
  findings.members = json.end_object().text();
  return findings;
}

}  // namespace

FlagGroup server_flags() {
  return {"A server", {kUrl, kResponses, kPeerModel, kPeerKeyFile, kReplyTokens, kTopCount, kPeerTimeout, kMustRepeat}};
}

GateResult run_on_server(const Settings& settings, const GateOutput& output) {
  DistributionJob job(peer_gate(), settings, output);
  for (const Flag& flag : {kPrompt, kFile, kIds, kMessages, kPeerModel, kReplyTokens, kTopCount}) {
    if (!settings.has(kUrl) && settings.has(flag))
      throw Error("saved responses hold their requests: leave out " + flag.name());
  }
  for (const Flag& flag : {kSpecial, kChatVariables, kNoThinking}) {
    if (settings.has(flag))
      throw Error("a server would not see " + flag.name() + ": give --ids, or chat_template_kwargs in --messages");
  }
  const ChatOptions chat = read_chat_options(settings);
  ConfiguredModel loaded(settings);
  std::vector<Exchange> exchanges;
  try {
    settings.has(kUrl) ? ask_server(settings, read_subjects(settings, loaded.model(), chat), exchanges)
                       : void(exchanges = read_exchanges(settings.required(kResponses)));
    Transcript transcript(loaded.model(), chat, exchanges);
    job.windows = transcript.windows;
    const Session reference = job.open(loaded, loaded.model(), Mode::kLossless);
    transcript.identify_tokens(reference);
    job.sides.reference = &reference;
    job.sides.tokens = transcript.tokens;
    job.sides.candidates = {
        {.peer = std::bind_front(&Transcript::fill, &transcript), .logits_prefix = job.sides.logits_prefix}};
    JsonWriter json;
    describe_model("model", loaded.files(), json.begin_object().member("title", "A server against lossless"));
    const JsonDocument described(job.finish(json), "job");

    ServerReports reports{DistributionReport(described.root(), output), DistributionReport(described.root()),
                          DistributionReport(described.root())};
    size_t index = 0;
    job.measure([&](const std::vector<std::string>& records) {
      const JsonDocument record(records[0], "window");
      reports.all.add(record.root());
      (transcript.is_chat[index++] ? reports.chat : reports.plain).add(record.root());
    });
    GateResult result = reports.all.finish(findings_of(transcript, reports, settings.has(kMustRepeat)));
    result.timings = job.timings();
    if (output.has_folder()) write_file(output.path("responses.jsonl"), lines_of_exchanges(exchanges), IfExists::kFail);
    return result;
  } catch (const Error& error) {
    throw Error(error.what() + keep_responses(settings, exchanges), error.code());
  }
}

}  // namespace nf
