// tokenizer/chat.cpp: the built-in chat formats, their detection from a template, and the writing of turns.
#include "tokenizer/chat.h"

#include "tokenizer/encoder.h"
#include "tokenizer/search.h"
#include "tokenizer/unicode.h"

namespace nf {

using namespace tokenizer;

// In a pattern, \1 to \3 stand for the markers, \4 for <think> and \5 for </think>.
struct ChatFormat::Layout {
  const char* name;
  const char* signature;  // a substring that identifies this format's templates
  const char* markers[kMarkers];
  const char* opening[3];  // by role
  const char* closing[3];
  const char* reply;
  bool needs_bos = true;
  bool trims = false;
  bool system_leads = false;  // only the first message may be a system one
  bool alternates = false;    // user and assistant alternate, and system text starts the first user turn
  bool trims_answer = false;  // the newlines after </think> are dropped with the reasoning
};

Span<const ChatFormat::Layout> ChatFormat::layouts() {
  static constexpr Layout kLayouts[] = {
      {.name = "chatml",
       .signature = "<|im_start|>",
       .markers = {"<|im_start|>", "<|im_end|>", ""},
       .opening = {"\1system\n", "\1user\n", "\1assistant\n"},
       .closing = {"\2\n", "\2\n", "\2\n"},
       .reply = "\1assistant\n",
       .needs_bos = false,
       .trims_answer = true},
      {.name = "llama3",
       .signature = "<|start_header_id|>",
       .markers = {"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"},
       .opening = {"\1system\2\n\n", "\1user\2\n\n", "\1assistant\2\n\n"},
       .closing = {"\3", "\3", "\3"},
       .reply = "\1assistant\2\n\n",
       .trims = true},
      {.name = "gemma",
       .signature = "<start_of_turn>",
       .markers = {"<start_of_turn>", "<end_of_turn>", ""},
       .opening = {"\1user\n", "\1user\n", "\1model\n"},
       .closing = {"\n\n", "\2\n", "\2\n"},
       .reply = "\1model\n",
       .trims = true,
       .system_leads = true,
       .alternates = true},
      {.name = "deepseek2",
       .signature = "{{ 'Assistant: ' + message['content'] + eos_token }}",
       .markers = {"<｜end▁of▁sentence｜>", "", ""},
       .opening = {"", "User: ", "Assistant: "},
       .closing = {"\n\n", "\n\n", "\1"},
       .reply = "Assistant:"},
      {.name = "deepseek3",
       .signature = "<｜User｜>",
       .markers = {"<｜User｜>", "<｜Assistant｜>", "<｜end▁of▁sentence｜>"},
       .opening = {"", "\1", "\2"},
       .closing = {"", "", "\3"},
       .reply = "\2",
       .system_leads = true},
  };
  return kLayouts;
}

namespace {

constexpr Text kThink = "<think>";
constexpr Text kEndThink = "</think>";
// Llama 3.2 would put today's date, if it had a clock. The same messages must give the same tokens on any day.
constexpr Text kLlamaPreamble = "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n";
constexpr size_t kTurnBytes = 64;  // more than the patterns around any one turn

// Substrings of templates that use a known format's markers with a different layout, and so are not supported.
constexpr Text kOtherLayouts =
    "<|im_sep|>,render_content,truncate_history_thinking,json_to_python_type,flush_tool_outputs,functools[,"
    "generate_schema_from_functions,has_code_interpreter,<tool_sep>";

// What follows the last `part`, or the whole text.
Text after_last(Text text, Text part, Pacer& pacer) {
  for (size_t at = 0; (at = find_substring(text, part, pacer)) != text.size();) text = text.from(at + part.size());
  return text;
}

// Strips from both ends the characters for which `strips` is true.
Text stripped(Text text, bool (*strips)(uint32_t code), Pacer& pacer) {
  size_t begin = 0;
  size_t end = 0;
  for (size_t at = 0; at < text.size() && pacer.spend(4);) {
    const unicode::Character character = unicode::first_character(text.from(at));
    if (!strips(character.code)) {
      if (end == 0) begin = at;
      end = at + character.size;
    }
    at += character.size;
  }
  return text.slice(begin, end - begin);
}

// Jinja's `trim` also takes the four ASCII separators.
bool is_trimmed(uint32_t code) {
  return (unicode::class_of(code) & unicode::kWhite) != 0 || (code >= 0x1C && code <= 0x1F);
}
bool is_line_feed(uint32_t code) { return code == '\n'; }

// Whether the template drops past reasoning, as Qwen3 and QwQ do, or as DeepSeek R1 does.
bool drops_reasoning(Text source, Pacer& pacer) {
  return has_substring(source, "split('</think>')[-1].lstrip('\\n')", pacer) ||
         has_substring(source, "content = content.split('</think>')[-1]", pacer);
}

bool has_known_layout(Text source, Pacer& pacer) {
  if (has_substring(source, kEndThink, pacer) && !drops_reasoning(source, pacer)) return false;
  return !any_name(kOtherLayouts, [&](Text signature) { return has_substring(source, signature, pacer); });
}

// The default system prompt of a ChatML template that has it in one string literal; otherwise empty.
Text literal_system_text(Text source, Pacer& pacer) {
  constexpr Text kOpening = "<|im_start|>system";
  for (size_t at = 0; (at = find_substring(source, kOpening, pacer)) != source.size();) {
    const char quote = at == 0 ? '\0' : source[at - 1];
    source = source.from(at + kOpening.size());
    if ((quote != '\'' && quote != '"') || source.empty() || take_byte(Spelling::kEscapes, source) != '\n') continue;
    size_t end = 0;
    for (; end < source.size() && source[end] != quote && pacer.spend(2); end += source[end] == '\\' ? 2U : 1U) {
      if (source.from(end).starts_with("<|im_end|>")) return source.first(end);
    }
    source = source.from(min(end, source.size()));  // so that no part of the string is searched again
  }
  return {};
}

}  // namespace

Status ChatFormat::open(const Tokenizer& tokenizer, Text name, Poll poll) {
  *this = {};
  Pacer pacer(poll);
  const Text source = tokenizer.chat_template();
  const bool is_known = has_known_layout(source, pacer);
  const Layout* layout = nullptr;
  for (const Layout& candidate : layouts()) {
    if (name.empty() ? is_known && has_substring(source, candidate.signature, pacer) : name == candidate.name)
      layout = &candidate;
  }
  NF_TRY(pacer.status());
  if (layout == nullptr) {
    if (!name.empty()) return {Code::kBadArgument, "the chat format {name} is not one of {detail}", name, kNames};
    return {Code::kUnsupported, "the model's chat template is {name}: name its format, one of {detail}",
            source.empty() ? "missing" : "unknown", kNames};
  }
  for (size_t i = 0; i < kMarkers; ++i) {
    const Text marker = layout->markers[i];
    markers_[i] = tokenizer.find(marker);
    if (markers_[i] == kNoToken && !marker.empty()) {
      return {Code::kUnsupported, "the vocabulary lacks {name}, which the chat format {detail} needs", marker,
              layout->name};
    }
  }
  const auto closer = static_cast<size_t>(layout->closing[static_cast<size_t>(ChatRole::kAssistant)][0] - '\1');
  if (!tokenizer.ends_generation(markers_[closer])) {
    return {Code::kUnsupported,
            "the file has {name} as ordinary text, and the chat format {detail} ends a reply with it",
            layout->markers[closer], layout->name};
  }
  tokenizer_ = &tokenizer;
  layout_ = layout;
  starts_with_bos_ = layout->needs_bos || tokenizer.adds_bos();
  if (has_substring(source, layout->signature, pacer)) read_template(source, pacer);
  if (pacer.cancelled()) *this = {};
  return pacer.status();
}

// Detects the ways in which templates of one format differ.
void ChatFormat::read_template(Text source, Pacer& pacer) {
  starts_with_bos_ = layout_->needs_bos || has_substring(source, "bos_token", pacer);
  default_system_ = literal_system_text(source, pacer);
  if (has_substring(source, "Cutting Knowledge Date: December 2023", pacer)) system_preamble_ = kLlamaPreamble;
  refuses_system_ = has_substring(source, "System role not supported", pacer);
  drops_reasoning_ = drops_reasoning(source, pacer);
  keeps_last_reasoning_ = has_substring(source, "last_query_index", pacer);
  opens_reasoning_ =
      has_substring(source, "assistant\\n<think>\\n'", pacer) || has_substring(source, "｜><think>\\n'", pacer);
}

Text ChatFormat::name() const { return layout_ == nullptr ? "" : layout_->name; }

// Buffers the text between two markers, since BPE must see it as one string.
class ChatFormat::Writer {
 public:
  Writer(const ChatFormat& format, Span<char> buffer, Encoder& encoder, Pacer& pacer)
      : format_(format), layout_(*format.layout_), buffer_(buffer), encoder_(encoder), pacer_(pacer) {}

  void write(Span<const ChatMessage> messages, const ChatOptions& options) {
    if (options.after_reply) {
      close(ChatRole::kAssistant);
    } else {
      start(messages);
    }
    size_t answers_from = messages.size();  // the messages from here follow the last user turn
    while (answers_from != 0 && messages[answers_from - 1].role != ChatRole::kUser && pacer_.spend(1)) --answers_from;
    for (size_t i = 0; i < messages.size() && !pacer_.cancelled(); ++i) {
      const auto [role, content] = messages[i];
      const bool joins_system = layout_.alternates && i == 1 && messages[0].role == ChatRole::kSystem;
      if (!joins_system) open(role);
      if (role == ChatRole::kSystem && i == 0 && !options.after_reply) put(format_.system_preamble_);
      const bool is_last = i + 1 == messages.size();
      const bool stays_whole = is_last && layout_.trims_answer && !format_.keeps_last_reasoning_;  // as in QwQ
      if (role == ChatRole::kAssistant && format_.drops_reasoning_ && !stays_whole) {
        put_reply(content, answers_from != 0 && i >= answers_from, is_last);
      } else {
        const bool trims = layout_.trims && !(layout_.alternates && role == ChatRole::kSystem);
        put(trims ? stripped(content, is_trimmed, pacer_) : content);
      }
      close(role);
    }
    if (options.prompt_reply) prompt_reply(options.thinking);
    flush();
  }

 private:
  void start(Span<const ChatMessage> messages) {
    if (format_.starts_with_bos_ && format_.tokenizer_->bos() != kNoToken) put_token(format_.tokenizer_->bos());
    if (messages[0].role == ChatRole::kSystem) return;
    if (format_.default_system_.empty() && format_.system_preamble_.empty()) return;
    open(ChatRole::kSystem);
    put(format_.system_preamble_);
    for (Text rest = format_.default_system_; !rest.empty() && pacer_.spend(2);) {
      if (rest.starts_with("\\\"")) rest = rest.from(1);
      buffer_[size_++] = take_byte(Spelling::kEscapes, rest);
    }
    close(ChatRole::kSystem);
  }

  void put_reply(Text content, bool follows_last_question, bool is_last) {
    Text answer = after_last(content, kEndThink, pacer_);
    const bool has_reasoning = answer.size() != content.size();
    Text reasoning = has_reasoning ? content.first(find_substring(content, kEndThink, pacer_)) : Text{};
    reasoning = stripped(after_last(reasoning, kThink, pacer_), is_line_feed, pacer_);
    const bool keeps = format_.keeps_last_reasoning_ && follows_last_question && (is_last || !reasoning.empty());
    if (keeps) {
      put_pattern("\4\n");
      put(reasoning);
      put_pattern("\n\5\n\n");
    }
    if (layout_.trims_answer && (has_reasoning || keeps || !format_.keeps_last_reasoning_)) {
      while (answer.starts_with("\n") && pacer_.spend(1)) answer = answer.from(1);
    }
    put(answer);
  }

  void prompt_reply(bool thinking) {
    put_pattern(layout_.reply);
    if (format_.opens_reasoning_) {
      put_pattern(thinking ? "\4\n" : "\4\n\5");
    } else if (format_.keeps_last_reasoning_ && !thinking) {
      put_pattern("\4\n\n\5\n\n");
    }
  }

  void open(ChatRole role) { put_pattern(layout_.opening[static_cast<size_t>(role)]); }
  void close(ChatRole role) { put_pattern(layout_.closing[static_cast<size_t>(role)]); }

  void put_pattern(Text pattern) {
    for (const char& c : pattern) {
      if (c > '\5') {
        put({&c, 1});
      } else if (c <= '\3') {
        put_token(format_.markers_[c - '\1']);
      } else {
        const Text tag = c == '\4' ? kThink : kEndThink;
        const Token token = format_.tokenizer_->find(tag);
        format_.tokenizer_->is_control(token) ? put_token(token) : put(tag);
      }
    }
  }

  void put(Text text) {
    for (size_t i = 0; i < text.size() && pacer_.spend(1); ++i) buffer_[size_++] = text[i];
  }
  void put_token(Token token) {
    flush();
    encoder_.add_special(token);
  }
  void flush() {
    encoder_.add_text(buffer_.slice(flushed_, size_ - flushed_), false);
    flushed_ = size_;
  }

  const ChatFormat& format_;
  const Layout& layout_;
  Span<char> buffer_;
  Encoder& encoder_;
  Pacer& pacer_;
  size_t flushed_ = 0;
  size_t size_ = 0;
};

Status ChatFormat::check_roles(Span<const ChatMessage> messages, const ChatOptions& options) const {
  if (layout_ == nullptr) return {Code::kBadArgument, "the chat format has not been opened"};
  if (messages.empty() && !options.after_reply) return {Code::kBadArgument, "the conversation has no messages"};
  ChatRole expected = ChatRole::kUser;
  for (size_t i = 0; i < messages.size(); ++i) {
    const auto refuse = [&](const char* what) {
      return Status{.code = Code::kBadArgument, .what = what, .name = layout_->name, .a = i + 1};
    };
    const ChatRole role = messages[i].role;
    if (role > ChatRole::kAssistant) return refuse("message {a} has an unknown role");
    if (role != ChatRole::kSystem) {
      if (layout_->alternates && role != expected) {
        return refuse("message {a} is out of turn: in the chat format {name}, user and assistant alternate");
      }
      expected = role == ChatRole::kUser ? ChatRole::kAssistant : ChatRole::kUser;
    } else if (refuses_system_) {
      return refuse("message {a} is a system message, which this model's chat template does not allow");
    } else if (layout_->system_leads && (i != 0 || options.after_reply)) {
      return refuse("message {a} is a system message, which must come first in the chat format {name}");
    } else if (layout_->alternates && messages.size() == 1) {
      return refuse("in the chat format {name}, a user message must follow the system message");
    }
  }
  return {};
}

uint64_t ChatFormat::max_text_bytes(Span<const ChatMessage> messages) const {
  uint64_t size = default_system_.size() + system_preamble_.size() + 2 * kTurnBytes;
  for (const ChatMessage& message : messages) size += message.content.size() + kTurnBytes;
  return size;
}

uint64_t ChatFormat::scratch_bytes(Span<const ChatMessage> messages) const {
  const uint64_t size = max_text_bytes(messages);
  return size + Tokenizer::scratch_bytes(size);
}

uint64_t ChatFormat::max_tokens(Span<const ChatMessage> messages) const {
  return layout_ == nullptr ? 0 : tokenizer_->max_tokens(max_text_bytes(messages));
}

Status ChatFormat::encode(Span<const ChatMessage> messages, const ChatOptions& options, Span<uint8_t> scratch,
                          Span<Token> out, size_t& count) const {
  count = 0;
  NF_TRY(check_roles(messages, options));
  const uint64_t size = max_text_bytes(messages);
  Status status{.code = Code::kArenaTooSmall};
  if (size <= scratch.size()) {
    const Span<char> buffer{reinterpret_cast<char*>(scratch.data()), static_cast<size_t>(size)};
    Pacer pacer(options.poll);
    Encoder encoder(*tokenizer_, buffer, markers_, scratch.from(buffer.size()), out, pacer);
    Writer(*this, buffer, encoder, pacer).write(messages, options);
    status = encoder.finish(count);
  }
  if (status.code != Code::kArenaTooSmall) return status;
  return {.code = Code::kArenaTooSmall,
          .what = "the conversation needs up to {a} bytes of scratch, and there are {b}",
          .a = scratch_bytes(messages),
          .b = scratch.size()};
}

}  // namespace nf
