// gates/peer/transcript.cpp: a server does not show a prompt's tokens, but it counts them.
#include "gates/peer/transcript.h"

#include <algorithm>

#include "host/json/json_values.h"
#include "host/json/json_writer.h"
#include "host/settings/input.h"

namespace nf {
namespace {

bool same_tokens(const PeerReply& a, const PeerReply& b) {
  const auto generated = [](const TopRow& row) { return row.listed[0].meanings; };
  return std::ranges::equal(a.rows, b.rows, {}, generated, generated);
}

bool same_rows(const PeerReply& a, const PeerReply& b) {
  return std::ranges::equal(a.rows, b.rows, {}, &TopRow::listed, &TopRow::listed);
}

}  // namespace

Transcript::Transcript(const nf_model& model, const ChatOptions& chat, const std::vector<Exchange>& exchanges)
    : model_(model), chat_options_(chat) {
  const ReplyReader reader(model);
  std::map<std::string_view, PeerReply> first_replies;
  for (size_t i = 0; i < exchanges.size(); ++i) {
    const Exchange& exchange = exchanges[i];
    const JsonDocument response(exchange.response, std::string("response ").append(std::to_string(i + 1)));
    const Json logprobs = response.root()["choices"].at(0)["logprobs"];
    // A reply that ends at once may have none.
    if (!logprobs.found() && response.root()["usage"]["completion_tokens"].count(2) > 1)
      logprobs.fail("is missing: the server must give its top log-probabilities");
    const PeerReply reply = reader.read(logprobs);
    if (const auto [first, is_new] = first_replies.try_emplace(exchange.request, reply); is_new) {
      const JsonDocument request(exchange.request, std::string("request ").append(std::to_string(i + 1)));
      add(request.root(), response.root(), reply);
    } else {
      Repeats& repeats = exchange.under_load ? under_load : alone;
      ++repeats.count;
      if (same_tokens(reply, first->second)) ++repeats.same_tokens;
      if (same_rows(reply, first->second)) ++repeats.same_logprobs;
    }
  }
  blame_for_counts();
}

std::vector<Token> Transcript::prompt_of(const Json& request) {
  if (const Json prompt = request["prompt"]; !request["messages"].found())
    return prompt.is_array() ? read_ids(prompt) : tokenize(model_, prompt.string());
  if (!chat_) chat_.emplace(open_chat(model_, chat_options_));
  JsonWriter conversation;
  conversation.begin_object();
  for (const char* key :
       {"messages", "tools", "chat_template_kwargs", "add_generation_prompt", "continue_final_message"}) {
    if (request[key].found()) conversation.key(key).raw(to_text(request[key]));
  }
  return chat_->tokens(Messages::read(JsonDocument(conversation.end_object().text(), "a request").root()));
}

void Transcript::add(const Json& request, const Json& response, PeerReply reply) {
  const bool chat = request["messages"].found();
  const std::vector<Token> prompt = prompt_of(request);
  if (prompt.empty()) request.fail("has an empty prompt");
  const auto size = static_cast<uint32_t>(prompt.size());
  const uint32_t counted = response["usage"]["prompt_tokens"].count(size);
  const Json shown = chat ? request["messages"].at(request["messages"].size() - 1)["content"] : request["prompt"];
  surpluses_.push_back({int64_t{counted} - size, chat,
                        std::string("it reads ").append(chat ? "the message " : "") + printable(to_text(shown)) +
                            " as " + std::to_string(counted) + " tokens, and the file as " + std::to_string(size)});
  if (other_tokenizer.empty()) other_tokenizer = reply.foreign;
  if (counted != size || reply.rows.empty()) return;

  windows.push_back({static_cast<uint32_t>(tokens.size()), size, static_cast<uint32_t>(reply.rows.size()), size});
  is_chat.push_back(chat);
  tokens.insert(tokens.end(), prompt.begin(), prompt.end());
  for (TopRow& row : reply.rows) {
    tokens.push_back(row.listed[0].meanings[0]);
    rows_[tokens.size() - 2] = std::move(row);
  }
}

void Transcript::identify_tokens(const Session& reference) {
  std::vector<int32_t> logits(model_.vocabulary());
  for (const Window& window : windows) {
    check(reference.sequence().rewind(0));
    for (uint32_t size = window.prefix; size < window.prefix + window.rows; ++size) {
      const ListedToken& generated = rows_.at(window.offset + size - 1).listed[0];
      if (generated.meanings.size() == 1) continue;
      advance(reference.sequence(), {&tokens[window.offset], size}, window.split, logits);
      tokens[window.offset + size] = generated.meaning(Distribution(logits));
    }
  }
}

// Plain prompts test the tokenizer alone. Without them, another template adds the same to each message, and another
// tokenizer does not.
void Transcript::blame_for_counts() {
  const auto first_wrong = [this](bool chat) {
    return std::ranges::find_if(surpluses_,
                                [chat](const Surplus& one) { return one.is_chat == chat && one.tokens != 0; });
  };
  if (other_tokenizer.empty() && first_wrong(false) != surpluses_.end()) other_tokenizer = first_wrong(false)->evidence;
  const auto wrong = first_wrong(true);
  if (!other_tokenizer.empty() || wrong == surpluses_.end()) return;
  const bool only_chat = std::ranges::all_of(surpluses_, &Surplus::is_chat);
  const bool is_even =
      std::ranges::all_of(surpluses_, [&](const Surplus& one) { return magnitude(one.tokens - wrong->tokens) <= 1; });
  (only_chat && !is_even ? other_tokenizer : other_template) = wrong->evidence;
}

}  // namespace nf
