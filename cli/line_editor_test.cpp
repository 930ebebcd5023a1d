// cli/line_editor_test.cpp: chat, typed at through a pseudo-terminal.
#include <doctest/doctest.h>

#ifdef _WIN32
TEST_CASE("the line editor needs a POSIX terminal" * doctest::skip()) {}
#else

#include "testing/chat.h"
#include "testing/program.h"
#include "testing/pseudo_terminal.h"

namespace nf {
namespace {

using Texts = std::vector<std::string>;

constexpr std::string_view kEditing = "\x1b[?2004h";
constexpr std::string_view kRestored = "\x1b[?2004l";

// chat, as a job of a shell that says how it ended or stopped, and then resumes it.
class Typist {
 public:
  explicit Typist(winsize size = {24, 80, 0, 0}, const std::string& redirection = "")
      : script_("set -m; trap : INT; ulimit -c 0; \"$0\" chat -m \"$1\" -t 1 -n 1 --chat-format chatml --json " +
                redirection + "; echo status $?.; read -r line; fg; echo ended"),
        terminal({"/bin/sh", "-c", script_.c_str(), NOFLOAT_PROGRAM, disk_.path().c_str()},
                 {"TERM=xterm", "NO_COLOR=1"}, size) {
    terminal.until("", kEditing);
  }

  void send(std::string_view keys) const { terminal.until(keys, kEditing); }

  // Ends the chat, and gives the user's messages as the model got them.
  Texts messages() const {
    terminal.until("\4", "\"ids\": ");
    const JsonDocument ids(terminal.until("", "]"), "ids");
    Texts turns;
    for (const Json id : ids.root()) {
      if (id.count() == kTurnStart) turns.emplace_back();
      if (id.count() < 256 && !turns.empty()) turns.back() += static_cast<char>(id.count());
    }
    Texts texts;
    for (const std::string& turn : turns) {
      if (turn.starts_with("user\n")) texts.push_back(turn.substr(5, turn.size() - 6));
    }
    return texts;
  }

 private:
  ModelOnDisk disk_{seeded_chat_file()};
  std::string script_;

 public:
  PseudoTerminal terminal;
};

TEST_CASE("keys edit a message by whole characters, words and lines") {
  const std::pair<std::string, std::string> edits[] = {
      {"ac\x1b[Db\x1b[Cd", "abcd"},
      {"é日🙂\x7f\x1b[D\x1b[D\x1b[3~x", "x日"},
      {"ae\u0301b\x1bOD\x1bOD!\6\x7f", "a!b"},
      {"a👩\u200D💻\x7f", "a"},
      {"b\x1b[Ha\x1b[Fc\1<\5>", "<abc>"},
      {"one two  three\x17\x1b[1;5D\x19 \x1b[1;5C\x0b", "one three two"},
      {"wrong\025right", "right"},
      {"wrong\003ab\2\4", "a"},
      {"a\x1b[15~\x1b[1;2P\x1bzb", "ab"},
      {"日本\x1b\rab\x1b[A!\x1b[B?", "日!本\nab?"},
      {"a\\\nb", "a\nb"}};
  const Typist typist;
  Texts expected;
  for (const auto& [keys, text] : edits) {
    typist.send(keys + "\r");
    expected.push_back(text);
  }
  CHECK(typist.messages() == expected);
}

TEST_CASE("the arrows recall earlier messages, which editing does not change") {
  const Typist typist;
  for (const char* keys :
       {"one\r", "two\r", "\x1b[A\x1b[A\x1b[A!\r", "new\x10\x10\x0e\x0e\x0e\r", "\x10\x10\x10\x10\r"})
    typist.send(keys);
  CHECK(typist.messages() == Texts{"one", "two", "one!", "new", "one"});
}

TEST_CASE("a paste of three lines is one message, whether or not the terminal marks it") {
  const Typist typist;
  typist.send("\x1b[200~one\r\ttwo\\\r\n\x1b[Dthree\r\x1b[201~\r");
  typist.send("one\rtwo\r\nthree\r");
  CHECK(typist.messages() == Texts{"one\n\ttwo\\\n\x1b[Dthree", "one\ntwo\nthree"});
}

TEST_CASE("a message may be longer than a terminal's own line, and needs no standard error") {
  const Typist typist({24, 80, 0, 0}, "2>/dev/null");
  typist.terminal.until("\x1b[200~" + std::string(2500, 'a') + "\x1b[201~.", ".");
  typist.terminal.until("\x1b[200~" + std::string(2500, 'a') + "\x1b[201~!", "!");
  typist.send("\1\x1b[1;5C\027ok\r");
  CHECK(typist.messages() == Texts{"ok"});
}

TEST_CASE("wide characters wrap whole, a control character is not obeyed, and only what fits is drawn") {
  const Typist typist({3, 10, 0, 0});
  CHECK(typist.terminal.until("abcd日本語", "語").ends_with("\x1b[J> abcd日\r\n  本語"));
  typist.terminal.until("\2\2\2", "\r\x1b[1A\x1b[J> abcd日\r\n  本語\r\x1b[1A> abcd");
  CHECK(typist.terminal.until("\5\x1b[200~\r\x1b[2J\rend\x1b[201~", "end")
            .ends_with("\x1b[J  本語\r\n  \uFFFD[2J\r\n  end"));
}

TEST_CASE("the terminal is given back however chat ends") {
  const std::pair<std::string, int> endings[] = {{"\4", 0},     {"/exit\r", 0}, {"\3", SIGINT}, {"a\x1c", SIGQUIT},
                                                 {"", SIGTERM}, {"", SIGHUP},   {"", SIGINT}};
  for (const auto& [keys, signal] : endings) {
    const Typist typist;
    CHECK_FALSE(typist.terminal.is_cooked());
    if (keys.empty()) typist.terminal.signal_foreground(signal);
    const std::string status = std::to_string(signal == 0 ? 0 : 128 + signal);
    CHECK(holds(typist.terminal.until(keys, "status " + status + "."), kRestored));
    CHECK(typist.terminal.is_cooked());
  }
  const Typist typist({24, 80, 0, 0}, "1</dev/null");
  CHECK(holds(typist.terminal.until("\4", "status 2."), kRestored));
  CHECK(typist.terminal.is_cooked());
}

TEST_CASE("Ctrl-Z gives the terminal back, and the message is drawn again when chat resumes") {
  const Typist typist;
  typist.terminal.until("half", "> half");
  CHECK(holds(typist.terminal.until("\x1a", "status "), kRestored));
  CHECK(typist.terminal.is_cooked());
  typist.terminal.until("\n", "> half");
  CHECK_FALSE(typist.terminal.is_cooked());
  typist.send("\1a \r");
  CHECK(typist.messages() == Texts{"a half"});
}

TEST_CASE("a stop that comes while the message is being drawn also has it drawn again") {
  const Typist typist({1000, 1000, 0, 0});
  const std::string row = std::string(900, 'a') + "\r";
  typist.terminal.type("\x1b[200~", "");
  for (int i = 0; i < 200; ++i) typist.terminal.type(row, "");
  typist.terminal.until("end\x1b[201~", "> a");  // the rest is more than the terminal holds unread
  typist.terminal.signal_foreground(SIGTSTP);
  typist.terminal.until("", "status ");
  CHECK(holds(typist.terminal.until("\n", "\x1b[J> a"), kEditing));
}

}  // namespace
}  // namespace nf
#endif
