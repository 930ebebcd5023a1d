// gates/peer/top_logprobs.h: a server's reply as our token ids, and whole rows from the few log-probabilities it shows.
#pragma once

#include <map>
#include <optional>

#include "gates/accuracy/row_statistics.h"
#include "host/json/json.h"
#include "runtime/handles.h"

namespace nf {

// A token that a server shows. Its text may stand for several: SentencePiece has both "a" and the byte 0x61.
struct ListedToken {
  std::vector<Token> meanings;  // never empty
  int64_t logprob;              // Q48, as those of a Distribution

  // The one to which the reference gives the nearest odds.
  Token meaning(const Distribution& reference) const;
  bool operator==(const ListedToken&) const = default;
};

struct TopRow {
  std::vector<ListedToken> listed{};  // the generated token first
  int64_t ceiling = 0;                // that no token of another text passes

  // The other tokens share what is left, in the reference's proportions. So the peer is blamed only for what it shows,
  // and an exact one for nothing.
  void fill(const Distribution& reference, Span<int32_t> logits) const;
};

struct PeerReply {
  std::vector<TopRow> rows{};  // as far as its tokens can be told
  std::string foreign{};       // a complaint, if a token is not of our vocabulary
};

class ReplyReader {
 public:
  // The model must outlive it.
  explicit ReplyReader(const nf_model& model);

  // From a choice's `logprobs`, in the layout of chat completions or the older one of completions.
  PeerReply read(const Json& logprobs) const;

 private:
  struct Entry {
    std::string bytes;
    std::optional<uint32_t> id;  // llama-server gives it, and vLLM may
    int64_t logprob;
  };

  static Entry entry_of(std::string_view name, const Json& logprob);
  static Entry entry_of(const Json& object);
  std::string bytes_of_token(Token token) const;
  std::vector<Token> find(const Entry& entry, std::string& foreign) const;
  bool add(const Entry& generated, std::vector<Entry> top, PeerReply& reply) const;

  const nf_model& model_;
  std::map<std::string, std::vector<Token>> by_bytes_;
};

}  // namespace nf
