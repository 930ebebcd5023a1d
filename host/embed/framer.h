// host/embed/framer.h: turns a text, or a query and a document, into the ids that an embedding model or reranker reads.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "host/session.h"

namespace nf {

struct FramedText {
  std::vector<Token> ids;  // with the model's markers, such as [CLS] and [SEP]
  size_t second = 0;       // where token type 1 starts; 0 for nowhere
  bool truncated = false;
};

// "the text has N tokens, and the model reads at most L". The caller says which text, and what to do.
class TooLong : public Error {
 public:
  explicit TooLong(const std::string& message) : Error(message, Code::kContextFull) {}
};

// Threads may share one. `flags` may hold NF_TRUNCATE and NF_SPECIAL. Without the first, too many tokens are TooLong.
class Framer {
 public:
  // A `limit` of 0, or one above the model's, stands for the model's. The model must outlive this.
  explicit Framer(const nf_model& model, uint32_t limit = 0);

  uint32_t max_tokens() const { return limit_; }

  FramedText text(std::string_view text, uint32_t flags = 0) const;
  FramedText pair(std::string_view query, std::string_view document, uint32_t flags = 0) const;
  // As given, with no marker added. An id outside the vocabulary is an Error.
  FramedText ids(std::vector<Token> ids, uint32_t flags = 0) const;

 private:
  FramedText frame(Span<const Text> texts, uint32_t flags) const;
  FramedText fill_template(std::string_view query, std::string_view document, uint32_t flags) const;
  [[noreturn]] void refuse_length(const char* subject, size_t tokens) const;

  const nf_model& model_;
  uint32_t model_limit_;
  uint32_t limit_;
  std::string pair_template_;  // of a decoder that ranks
};

}  // namespace nf
