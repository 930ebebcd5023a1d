// cli/commands/chat.cpp: nofloat chat.
#include "cli/commands.h"
#include "cli/keyboard.h"
#include "cli/reply.h"
#include "cli/terminal.h"
#include "host/chat/conversation.h"
#include "host/serve/completion_json.h"
#include "host/serve/generation_settings.h"
#include "host/settings/input.h"

namespace nf::cli {
namespace {

constexpr uint32_t kDefaultCapacity = 8192;
constexpr uint32_t kDefaultTemperature = 800000;

constexpr Flag kSystem{"-sys", "--system", "TEXT", "the system message (default: the model's own)"};
constexpr Flag kCount{"-n", "--n-predict", "N", "the most tokens in each reply (default -1, for no limit)"};
constexpr Flag kChatTemperature{"", "--temp", "X", "temperature; 0 is greedy (default 0.8)"};
constexpr Flag kChatContext{"-c", "--ctx-size", "N", "tokens of context; 0 is the model's limit (default: up to 8192)"};
constexpr Flag kChatJson{"", "--json", "", "print one JSON object at the end, instead of each reply"};

Request read_defaults(const Arguments& arguments) {
  const int32_t count = read_count(arguments, Request::kNoLimit);
  if (count == 0) throw Error("-n 0 leaves no room for a reply; -1 is for no limit");
  return {.count = count, .sampling = read_sampling(arguments, kDefaultTemperature), .draft = read_draft(arguments)};
}

nf_context_options limits_of(ConfiguredModel& loaded) {
  nf_context_options options = loaded.context_options(loaded.model(), kDefaultCapacity, kDefaultCapacity);
  options.platform.poll = Interruption::poll;
  return options;
}

class ChatLoop {
 public:
  explicit ChatLoop(const Arguments& arguments)
      : defaults_(read_defaults(arguments)),
        system_(arguments.text(kSystem)),
        streamed_(!arguments.has(kChatJson)),
        loaded_(arguments),
        chat_(ChatChoice(arguments).open(loaded_.model())),
        requests_(loaded_.model(), limits_of(loaded_), 1),
        conversation_(chat_, loaded_.mode()) {
    request_for("");  // a system message that the format refuses is refused before anything is typed
    add_draft_model(arguments, loaded_, requests_);
    loaded_.note_caveats();
  }

  void run() {
    try {
      converse();
    } catch (const std::exception& failure) {
      if (!streamed_ && !conversation_.replies().empty()) print_json(failure.what());
      throw;
    }
    if (!streamed_) print_json();
  }

 private:
  void converse() {
    if (keyboard_.is_live()) {
      note("Enter sends, and a \\ at the end of a line continues it. Ctrl-C stops a reply, /clear starts over,");
      note("and Ctrl-D or /exit leaves. (" + loaded_.label(requests_.limits()) + ", " + capacity() + ")");
    }
    for (std::string text; keyboard_.read_message(text);) {
      if (keyboard_.is_live() && text == "/exit") break;
      if (keyboard_.is_live() && text == "/clear") {
        conversation_ = {chat_, loaded_.mode()};
        note("(a new conversation)");
      } else if (!answer(text)) {
        return;
      }
    }
  }

  std::string capacity() const { return std::to_string(requests_.limits().capacity) + " tokens"; }
  std::string remedy() const {
    return keyboard_.is_live() ? ": /clear starts over, and -c sets its size" : ": -c sets its size";
  }

  Request request_for(Text text) const {
    std::vector<ChatMessage> messages;
    if (system_ && conversation_.tokens().empty()) messages.push_back({ChatRole::kSystem, *system_});
    messages.push_back({ChatRole::kUser, text});
    return conversation_.request(messages, defaults_);
  }

  // False once nobody reads the replies. At a terminal, a message that fails is dropped and the chat goes on.
  bool answer(const std::string& text) try {
    const Interruption interruption(keyboard_.is_live());
    return reply(requests_, request_for(text), streamed_, [this](const Completion& turn) { accept(turn); });
  } catch (const Error& failure) {
    if (failure.code() == Code::kContextFull) {
      const std::string complaint = "the context of " + capacity() + " is too full for this message" + remedy();
      if (!keyboard_.is_live()) throw Error(complaint);
      note(complaint);
    } else if (keyboard_.is_live() && failure.code() == Code::kCancelled) {
      note(kDropped);
    } else if (keyboard_.is_live() && failure.code() != Code::kOk) {
      note(std::string("this message was not sent: ") + failure.what());
    } else {
      throw;
    }
    return true;
  }

  void accept(const Completion& turn) {
    drafts_ += turn.drafts();
    const bool interrupted = turn.stop_reason == NF_STOP_CALLER && Interruption::poll(nullptr) != 0;
    if (interrupted && turn.ids().empty()) return note(kDropped);
    conversation_.accept(turn);
    if (interrupted) note("(stopped)");
    if (turn.stop_reason != NF_STOP_CONTEXT_FULL) return;
    const uint32_t size = turn.sequence().size();
    note("note: the reply stopped because the context of " + std::to_string(size) + " tokens is full" +
         (size < requests_.limits().capacity ? ", and the system gave no memory for a larger one" : remedy()));
  }

  void print_json(std::string_view error = {}) const {
    JsonWriter json;
    json.begin_object().key("replies").array(conversation_.replies()).key("ids").array(conversation_.tokens());
    json.key("marks").begin_array();
    for (const Origin origin : conversation_.origins()) json.value(static_cast<int>(origin));
    json.end_array().member("digest", to_hex(conversation_.digest().bytes));
    if (!error.empty()) json.member("error", error);
    describe(drafts_, json);
    describe_context(requests_.limits(), json);
    print(json.end_object());
  }

  static constexpr const char* kDropped = "(stopped before the model had read the message, which is dropped)";

  Request defaults_;
  std::optional<std::string> system_;
  bool streamed_;
  ConfiguredModel loaded_;
  Chat chat_;
  RequestEngine requests_;
  Conversation conversation_;
  DraftCounts drafts_;
  Keyboard keyboard_;
};

int chat(const Arguments& arguments) {
  ChatLoop(arguments).run();
  return kDone;
}

}  // namespace

Command chat_command() {
  return {"chat",
          "Hold a conversation; from a pipe, each line is a message",
          "(-m FILE | -hf OWNER/NAME) [flags]",
          {model_flags(),
           {"Conversation", {kSystem, kChatFormat, kNoThinking, kCount, kIgnoreEos, kChatJson}},
           draft_flags(),
           sampling_flags(kChatTemperature),
           engine_flags(kMode, kChatContext)},
          {"nofloat chat -hf HuggingFaceTB/SmolLM2-135M-Instruct",
           R"(nofloat chat -m model.gguf --system "Answer in one sentence." --temp 0 < questions.txt)"},
          chat};
}

}  // namespace nf::cli
