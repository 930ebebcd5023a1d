// gates/peer/transcript.h: a server's exchanges as windows to score, and what they show of its tokenizer, its chat
// template and its repeatability.
#pragma once

#include "gates/accuracy/distribution_gate.h"
#include "gates/peer/exchanges.h"
#include "gates/peer/top_logprobs.h"
#include "host/chat/chat.h"

namespace nf {

// Of the requests that were sent again.
struct Repeats {
  uint32_t count = 0;
  uint32_t same_tokens = 0;
  uint32_t same_logprobs = 0;
};

class Transcript {
 public:
  // The model must outlive it.
  Transcript(const nf_model& model, const ChatOptions& chat, const std::vector<Exchange>& exchanges);

  // Each prompt and its reply, one after another. A prompt that the server read as other tokens is left out.
  std::vector<Token> tokens;
  std::vector<Window> windows;
  std::vector<bool> is_chat;  // of each window
  // Settles each of `tokens` whose text alone does not tell it, with a lossless context that holds any window.
  void identify_tokens(const Session& reference);
  // For Lockstep::Candidate.
  void fill(uint64_t position, const Distribution& reference, Span<int32_t> logits) const {
    rows_.at(position).fill(reference, logits);
  }

  // The evidence that these differ from the file's; empty where there is none.
  std::string other_tokenizer;
  std::string other_template;

  Repeats alone;
  Repeats under_load;

 private:
  // How many more tokens the server counted in a prompt than we do.
  struct Surplus {
    int64_t tokens;
    bool is_chat;
    std::string evidence;
  };

  std::vector<Token> prompt_of(const Json& request);
  void add(const Json& request, const Json& response, PeerReply reply);
  void blame_for_counts();

  const nf_model& model_;
  const ChatOptions& chat_options_;
  std::optional<Chat> chat_;
  std::map<uint64_t, TopRow> rows_;  // by position
  std::vector<Surplus> surpluses_;
};

}  // namespace nf
