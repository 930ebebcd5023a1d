// cli/commands/chat.cpp: nofloat chat.
#include "host/chat/chat.h"

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/keyboard.h"
#include "cli/request.h"
#include "cli/terminal.h"

namespace nf::cli {
namespace {

constexpr uint32_t kDefaultCapacity = 8192;
constexpr uint32_t kDefaultTemperature = 800000;

constexpr Flag kSystem{"-sys", "--system", "TEXT", "the system message (default: the model's own)"};
constexpr Flag kCount{"-n", "--n-predict", "N", "the most tokens in each reply (default -1, for no limit)"};
constexpr Flag kChatTemperature{"", "--temp", "X", "temperature; 0 is greedy (default 0.8)"};
constexpr Flag kChatContext{"-c", "--ctx-size", "N", "tokens of context; 0 is the model's limit (default: up to 8192)"};
constexpr Flag kChatJson{"", "--json", "", "print one JSON object at the end, instead of each reply"};

nf_generation read_generation(const Arguments& arguments) {
  const int32_t count = read_count(arguments, Request::kNoLimit);
  if (count == 0) throw Error("-n 0 leaves no room for a reply; -1 is for no limit");
  nf_generation generation{};
  generation.max_tokens = static_cast<uint32_t>(max(count, 0));
  generation.sampling = read_sampling(arguments, kDefaultTemperature);
  return generation;
}

Session open_session(Engine& engine, uint32_t draft) {
  nf_context_options options = engine.context_options(engine.model(), kDefaultCapacity, kDefaultCapacity);
  options.platform.poll = Interruption::poll;
  Session session(engine.model(), options);
  call_api(nf_limit_draft, session.handle(), draft);
  return session;
}

class Conversation {
 public:
  explicit Conversation(const Arguments& arguments)
      : generation_(read_generation(arguments)),
        system_(arguments.text(kSystem)),
        streamed_(!arguments.has(kChatJson)),
        engine_(arguments),
        chat_(ChatChoice(arguments).open(engine_.model())),
        session_(open_session(engine_, read_draft(arguments))) {
    chat_.tokens(messages_for(""));  // a system message that the format refuses is refused before anything is typed
    engine_.note_caveats();
  }

  void hold() {
    try {
      converse();
    } catch (const std::exception& failure) {
      if (!streamed_ && !replies_.empty()) print_json(failure.what());
      throw;
    }
    if (!streamed_) print_json();
  }

 private:
  void converse() {
    if (keyboard_.is_live()) {
      note("Enter sends, and a \\ at the end of a line continues it. Ctrl-C stops a reply, /clear starts over,");
      note("and Ctrl-D or /exit leaves. (" + engine_.label(session_) + ", " + std::to_string(capacity()) + " tokens)");
    }
    for (std::string text; keyboard_.read_message(text);) {
      if (keyboard_.is_live() && text == "/exit") break;
      if (keyboard_.is_live() && text == "/clear") {
        call_api(nf_rewind, session_.handle(), 0U);
        replies_.clear();
        note("(a new conversation)");
      } else if (!answer(text)) {
        return;
      }
    }
  }

  uint32_t capacity() const { return session_.sequence().options().capacity; }

  std::vector<ChatMessage> messages_for(Text text) const {
    std::vector<ChatMessage> messages;
    if (system_ && session_.sequence().size() == 0) messages.push_back({ChatRole::kSystem, *system_});
    messages.push_back({ChatRole::kUser, text});
    return messages;
  }

  // False once nobody reads the replies.
  bool answer(const std::string& text) {
    const Interruption interruption(keyboard_.is_live());
    const std::string context = "the context of " + std::to_string(capacity()) + " tokens";
    const std::string remedy =
        keyboard_.is_live() ? ": /clear starts over, and -c sets its size" : ": -c sets its size";
    bool heard = false;
    Reply reply(streamed_);
    try {
      chat_.prompt(session_.handle(), messages_for(text));
      heard = true;
      const int32_t reason = reply.generate(session_, generation_);
      if (reason == NF_STOP_CALLER) return false;
      if (reason == NF_STOP_CONTEXT_FULL) note("note: the reply stopped because " + context + " is full" + remedy);
    } catch (const ApiError& failure) {
      if (failure.error().code == NF_CANCELLED) {
        note(heard ? "(stopped)" : "(stopped before the model had read the message, which is dropped)");
      } else if (failure.error().code == NF_CONTEXT_FULL) {
        const std::string complaint = context + " is too full for this message" + remedy;
        if (!keyboard_.is_live()) throw Error(complaint);
        note(complaint);
      } else if (keyboard_.is_live() && !heard) {
        note(std::string("this message was not sent: ") + failure.what());
      } else {
        throw;
      }
    }
    if (heard) replies_.push_back(reply.text());
    return true;
  }

  void print_json(std::string_view error = {}) const {
    const Sequence& sequence = session_.sequence();
    JsonWriter json;
    json.begin_object().key("replies").array(replies_).key("ids").array(sequence.tokens()).key("marks").begin_array();
    for (const Origin origin : sequence.origins()) json.value(static_cast<int>(origin));
    json.end_array().member("digest", to_hex(sequence.digest().bytes));
    if (!error.empty()) json.member("error", error);
    Drafts::of(session_).describe(json);
    Engine::describe(session_, json);
    print(json.end_object());
  }

  nf_generation generation_;
  std::optional<std::string> system_;
  bool streamed_;
  Engine engine_;
  Chat chat_;
  Session session_;
  Keyboard keyboard_;
  std::vector<std::string> replies_;
};

int chat(const Arguments& arguments) {
  Conversation(arguments).hold();
  return kDone;
}

}  // namespace

Command chat_command() {
  return {"chat",
          "Hold a conversation; from a pipe, each line is a message",
          "(-m FILE | -hf OWNER/NAME) [flags]",
          {model_flags(),
           {"Conversation", {kSystem, kChatFormat, kNoThinking, kCount, kIgnoreEos, kDraft, kChatJson}},
           sampling_flags(kChatTemperature),
           engine_flags(kMode, kChatContext)},
          {"nofloat chat -hf HuggingFaceTB/SmolLM2-135M-Instruct",
           R"(nofloat chat -m model.gguf --system "Answer in one sentence." --temp 0 < questions.txt)"},
          chat};
}

}  // namespace nf::cli
