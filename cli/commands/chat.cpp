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
constexpr Flag kFirstMessage{"-p", "--prompt", "TEXT", "the first message, before any that are typed or piped"};
constexpr Flag kOpening{"", "--messages", "FILE", "a conversation to go on from, as JSON"};
constexpr Flag kCount{"-n", "--n-predict", "N", "the most tokens in each reply (default -1, for no limit)"};
constexpr Flag kChatTemperature{"", "--temp", "X", "temperature; 0 is greedy (default: the file's, or 0.8)"};
constexpr Flag kChatContext{"-c", "--ctx-size", "N", "tokens of context; 0 is the model's limit (default: up to 8192)"};
constexpr Flag kChatJson{"", "--json", "", "print one JSON object at the end, instead of each reply"};

constexpr const char* kHelp[] = {"Enter sends. Alt-Enter, or \\ and Enter, starts a new line.",
                                 "  Arrows   edit, and recall earlier messages",
                                 "  Ctrl-C   stops a reply, or clears the line",
                                 "  /clear   starts over, with the same system message and tools",
                                 "  /help    shows this",
                                 "  /exit    leaves, as does Ctrl-D"};

Request read_defaults(const Arguments& arguments) {
  Request defaults = read_request(arguments, Request::kNoLimit, kDefaultTemperature);
  if (defaults.count == 0) throw Error("-n 0 leaves no room for a reply; -1 is for no limit");
  return defaults;
}

Messages read_opening(const Arguments& arguments) {
  const std::optional<std::string> path = arguments.text(kOpening);
  Messages opening = path ? Messages::read(JsonDocument::read(*path).root()) : Messages();
  if (const std::optional<std::string> system = arguments.text(kSystem)) {
    if (path && opening.list[0].role == Role::kSystem) throw Error("two system messages: --messages has one already");
    opening.list.insert(opening.list.begin(), Message::of(Role::kSystem, *system));
  }
  return opening;
}

// As against one that waits for the user.
bool awaits_reply(const Messages& messages) {
  if (messages.chosen_ending == Messages::Ending::kContinued) return true;
  return !messages.list.empty() &&
         (messages.list.back().role == Role::kUser || messages.list.back().role == Role::kTool);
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
        first_message_(arguments.text(kFirstMessage)),
        opening_(read_opening(arguments)),
        streamed_(!arguments.has(kChatJson)),
        loaded_(arguments),
        chat_(open_chat(loaded_.model(), read_chat_options(arguments))),
        requests_(loaded_.model(), limits_of(loaded_), 1),
        conversation_(chat_, loaded_.mode(), opening_) {
    take_sampling_defaults(arguments, loaded_.model(), defaults_.sampling);
    check_named_tokens(arguments, defaults_, loaded_.model());
    check_constraint(loaded_.model(), defaults_.constraint);
    // What the template refuses is refused before anything is typed.
    conversation_.request(awaits_reply(opening_) ? opening_ : conversation_.with("a"), {});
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
    const bool live = keyboard_.is_live();
    if (live) note("/help lists the commands. (" + loaded_.label(requests_.limits()) + ", " + capacity() + ")");
    if (awaits_reply(opening_) && !answer(opening_)) return;
    if (first_message_ && !answer(conversation_.with(*first_message_))) return;
    for (std::string text; keyboard_.read_message(text);) {
      if (live && text == "/exit") return;
      if (live && text == "/help") {
        for (const char* line : kHelp) note(line);
      } else if (live && text == "/clear") {
        start_over();
      } else if (!answer(conversation_.with(text))) {
        return;
      }
    }
  }

  void start_over() {
    std::vector<Message>& list = opening_.list;
    list.erase(std::ranges::find_if(list, [](const Message& message) { return message.role != Role::kSystem; }),
               list.end());
    conversation_ = {chat_, loaded_.mode(), opening_};
    logprobs_.clear();
    note("(a new conversation)");
  }

  std::string capacity() const { return std::to_string(requests_.limits().capacity) + " tokens"; }
  std::string remedy() const {
    return keyboard_.is_live() ? ": /clear starts over, and -c sets its size" : ": -c sets its size";
  }

  // False once nobody reads the replies. At a terminal, a message that fails is dropped and the chat goes on.
  bool answer(const Messages& messages) try {
    const Interruption interruption(keyboard_.is_live());
    return reply(requests_, conversation_.request(messages, defaults_), streamed_,
                 [&](const Completion& turn) { accept(messages, turn); });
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

  void accept(const Messages& messages, const Completion& turn) {
    drafts_ += turn.drafts();
    const bool interrupted = turn.stop_reason == NF_STOP_CALLER && Interruption::poll(nullptr) != 0;
    if (interrupted && turn.ids().empty()) return note(kDropped);
    conversation_.accept(messages, turn);
    if (!streamed_) logprobs_.emplace_back(turn.logprobs.begin(), turn.logprobs.end());
    if (interrupted) note("(stopped)");
    note_cut_reply(turn, requests_.limits().capacity, remedy());
  }

  void print_json(std::string_view error = {}) const {
    JsonWriter json;
    json.begin_object().key("replies").array(conversation_.replies()).key("ids").array(conversation_.tokens());
    json.key("marks").begin_array();
    for (const Origin origin : conversation_.origins()) json.value(static_cast<int>(origin));
    json.end_array().member("digest", to_hex(conversation_.digest().bytes));
    if (defaults_.logprobs) {
      json.key("logprobs").begin_array();
      for (const std::vector<TokenLogprobs>& of_reply : logprobs_) {
        write_logprobs(of_reply, json.begin_array());
        json.end_array();
      }
      json.end_array();
    }
    if (!error.empty()) json.member("error", error);
    describe(drafts_, json);
    describe_context(requests_.limits(), json);
    print(json.end_object());
  }

  static constexpr const char* kDropped = "(stopped before the model had read the message, which is dropped)";

  Request defaults_;
  std::optional<std::string> first_message_;
  Messages opening_;
  bool streamed_;
  ConfiguredModel loaded_;
  Chat chat_;
  RequestEngine requests_;
  Conversation conversation_;
  std::vector<std::vector<TokenLogprobs>> logprobs_;  // of each reply, for the JSON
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
           {"Conversation", {kSystem, kFirstMessage, kOpening, kCount, kStop, kIgnoreEos, kLogprobs, kChatJson}},
           {"Chat template", {std::begin(kChatFlags), std::end(kChatFlags)}},
           constraint_flags(),
           draft_flags(),
           sampling_flags(kChatTemperature),
           engine_flags(kMode, kChatContext)},
          {"nofloat chat -hf HuggingFaceTB/SmolLM2-135M-Instruct",
           R"(nofloat chat -m model.gguf --system "Answer in one sentence." --temp 0 < questions.txt)"},
          chat};
}

}  // namespace nf::cli
