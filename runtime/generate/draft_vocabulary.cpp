// runtime/generate/draft_vocabulary.cpp: walks two files' lists of tokens, so that neither tokenizer need be loaded.
#include "runtime/generate/draft_vocabulary.h"

#include "tokenizer/vocabulary.h"

namespace nf {
namespace {

class TokenList {
 public:
  explicit TokenList(const gguf::File& file) {
    gguf::Keys keys(file, "tokenizer.ggml");
    const gguf::Entry texts = keys.find("tokens");
    if (texts.is_array && texts.type == gguf::ValueType::kString) size_ = texts.count, next_ = texts.values.data();
    if (const gguf::Entry kinds = keys.find("token_type"); kinds.is_integer()) kinds_ = kinds;
  }

  uint32_t size() const { return size_; }

  // Empty for padding, and past the end. Older converters mark padding only by its name.
  Text next() {
    if (id_ == size_) return {};
    const Text text = gguf::next_string(next_);
    const bool unused = id_ < kinds_.count && kinds_.integer(id_) == static_cast<int>(TokenKind::kUnused);
    ++id_;
    return unused || text.starts_with("[PAD") ? Text{} : text;
  }

 private:
  gguf::Entry kinds_;
  const uint8_t* next_ = nullptr;
  uint32_t size_ = 0;
  uint32_t id_ = 0;
};

}  // namespace

Status check_draft_vocabulary(const gguf::File& target, const gguf::File& drafter) {
  constexpr uint32_t kMaxUnshared = 128;
  TokenList ours(target);
  TokenList theirs(drafter);
  if (ours.size() == 0 || theirs.size() == 0) return {};
  Status first_unshared;
  uint32_t unshared = 0;
  for (uint32_t id = 0; id < max(ours.size(), theirs.size()); ++id) {
    const Text our = ours.next();
    const Text their = theirs.next();
    if (our == their) continue;
    if (!our.empty() && !their.empty()) {
      return {
          .code = Code::kBadArgument,
          .what = R"(the vocabularies differ: token {a} is "{name}" in the model and "{detail}" in the draft model)",
          .name = our,
          .detail = their,
          .a = id};
    }
    if (unshared++ != 0) continue;
    first_unshared = {.code = Code::kBadArgument,
                      .what = R"(the vocabularies differ: token {a}, "{name}", is only in the {detail}, and {b} more )"
                              "are in only one of them",
                      .name = our.empty() ? their : our,
                      .detail = our.empty() ? Text("draft model") : Text("model"),
                      .a = id};
  }
  first_unshared.b = unshared - 1;
  return unshared > kMaxUnshared ? first_unshared : Status{};
}

}  // namespace nf
