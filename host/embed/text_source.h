// host/embed/text_source.h: the texts that a command embeds or ranks, read one at a time.
#pragma once

#include "host/serve/prompt_reader.h"
#include "host/settings/settings.h"

namespace nf {

struct SourceText {
  std::string place;  // for messages: "text 2", a path, or "<path>:<line>"
  std::string text{};
  std::optional<std::vector<Token>> ids{};  // instead of the text
  std::string id{};                         // the record's "id" as JSON, if it has one
  uint64_t line = 0;                        // in a file of many texts
  std::string error{};                      // why it cannot run, with its place
  bool skipped = false;                     // no text, but a blank line, after which a pipe may have nothing ready
};

// The flags that give texts. The first three may repeat and mix, and count in this order.
struct TextFlags {
  std::string_view noun;
  Flag typed;
  Flag file;
  std::optional<Flag> ids;
  Flag records;  // a file of JSON lines
  Flag lines;    // a file of plain lines

  std::vector<Flag> all() const;
  size_t count_given(const Settings& settings) const;
};

class TextSource {
 public:
  // No text at all, or a file of many beside any other, is an Error.
  TextSource(const Settings& settings, const TextFlags& flags);

  // Whether a second source would give the same texts, as it would not from a pipe.
  bool can_reread() const { return can_reread_; }
  // Whether `next` can start without waiting for the writer of a pipe.
  bool ready();
  // False at the end. A bad record sets the text's `error`, and a file that cannot be read is an Error.
  bool next(SourceText& text);

  // In texts, or roughly in bytes. The total is 0 for a pipe.
  uint64_t done() const { return done_; }
  uint64_t total() const { return total_ != 0 ? max(total_, done_) : 0; }

 private:
  bool next_listed(SourceText& text);
  bool next_record(SourceText& text);
  bool next_line(SourceText& text);
  SourceText at_line(uint64_t line, const std::string& content) const;

  std::string noun_;
  std::vector<std::string> typed_, files_;
  std::vector<std::vector<Token>> id_lists_;
  std::string name_;  // of the file of many texts
  std::string plain_lines_hint_;
  std::optional<PromptReader> records_;
  std::optional<LineReader> lines_;
  std::optional<std::string> held_line_;  // read, but behind blank ones
  uint64_t given_lines_ = 0;
  bool can_reread_ = true;
  uint64_t done_ = 0;
  uint64_t total_ = 0;
};

}  // namespace nf
