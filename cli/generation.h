// cli/generation.h: the flags for sampling and drafts, and a reply on its way to standard output.
#pragma once

#include <exception>

#include "cli/arguments.h"
#include "host/json/json_writer.h"
#include "host/session.h"

namespace nf::cli {

inline constexpr Flag kIgnoreEos{"", "--ignore-eos", "", "never pick a token that ends generation"};
inline constexpr Flag kTemperature{"", "--temp", "X", "temperature (default 0, which is greedy)"};
inline constexpr Flag kDraft{"", "--draft", "N",
                             "the most tokens to guess ahead, which changes no result; 0 is off (default 15)"};

// A command may word the temperature in its own way.
FlagGroup sampling_flags(const Flag& temperature = kTemperature);
// The default is in millionths.
nf_sampling read_sampling(const Arguments& arguments, uint32_t default_temperature = 0);
uint32_t read_draft(const Arguments& arguments);

// How many tokens were guessed ahead, and how many of those were right.
struct Drafts {
  uint64_t drafted = 0;
  uint64_t accepted = 0;

  static Drafts of(const Session& session);
  void describe(JsonWriter& json) const { json.member("drafted", drafted).member("accepted", accepted); }
  // For a line of timings: ", 40 drafted and 31 accepted".
  std::string clause() const;
};

// Streams the reply, or gathers it for JSON. A model with no tokenizer replies in ids.
class Reply {
 public:
  explicit Reply(bool streamed) : streamed_(streamed) {}

  // Returns the reason to stop, which is NF_STOP_CALLER if the output was closed.
  int32_t generate(const Session& session, nf_generation generation);
  const std::string& text() const { return text_; }

 private:
  int add(std::string_view text);

  bool streamed_;
  std::string text_;
  std::exception_ptr failure_;
};

}  // namespace nf::cli
