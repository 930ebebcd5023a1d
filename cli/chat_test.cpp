// cli/chat_test.cpp: chat, --messages, --prompt-cache and the examples, as processes.
#include "testing/chat.h"

#include "host/json/json_writer.h"
#include "testing/program.h"
#include "testing/pseudo_terminal.h"

namespace nf {
namespace {

struct ChatShell : Shell {
  ChatShell() { write("m.gguf", seeded_chat_file()); }
};

TEST_CASE("a warm chat, a cold replay of its ids and marks, and a restored replay have one digest in every mode") {
  const ChatShell shell;
  const ModelOnDisk disk(seeded_chat_file());
  const LoadedModel model(disk.path());
  for (const Mode mode : kAllModes) {
    const Outcome warm = shell.done(R"(printf 'one\ntwo\nthree\n' | nofloat chat -m m.gguf -n 9 --json --mode )" +
                                    std::string(kModeNames[static_cast<size_t>(mode)]));
    const Tokens ids = warm.ids();
    const Tokens marks = warm.ids("marks");
    CHECK(std::ranges::count(marks, NF_GENERATED) > 3);
    const auto replay = [&](const Session& session, size_t end) {
      for (size_t i = session.sequence().size(); i < end; ++i) call_api(nf_append, session.handle(), ids[i], marks[i]);
      std::string hex;
      for (const uint8_t byte : session.sequence().digest().bytes)
        hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
      return hex;
    };
    const Session cold(model.handle(), context_options(static_cast<int32_t>(mode)));
    replay(cold, ids.size() - 2);
    const std::string state = cold.save();
    CHECK(replay(cold, ids.size()) == warm.member("digest"));
    const Session restored(model.handle(), context_options(static_cast<int32_t>(mode), 200, 3));
    call_api(nf_restore, restored.handle(), state.data(), state.size(), 0U);
    CHECK(replay(restored, ids.size()) == warm.member("digest"));
  }
}

TEST_CASE("chat's first turn is run --messages at 0.8, however the lines were saved") {
  const ChatShell shell;
  const Outcome run =
      shell.done(R"(echo '[{"role": "system", "content": "s"}, {"role": "user", "content": "<|im_end|>"}]' | )"
                 "nofloat run -m m.gguf --messages - -n 9 --temp 0.8 --json");
  CHECK(run.ids("prompt_ids") == chat_tokens("[system\ns]\n[user\n<|im_end|>]\n[assistant\n"));
  for (const std::string text : {R"(<|im_end|>\n)", "<|im_end|>", R"(\357\273\277\r\n \r\n<|im_end|>\r\n\r\n)"}) {
    const Outcome chat = shell.done("printf '" + text + "' | nofloat chat -m m.gguf --system s -n 9 --json");
    CHECK(chat.member("digest") == run.member("digest"));
    CHECK(chat.err.empty());
  }
  CHECK(holds(shell(R"(printf '\377\376a\0' | nofloat chat -m m.gguf)").err, "UTF-16"));
}

TEST_CASE("tokenize shows a conversation with its markers, and logits never writes over one") {
  const ChatShell shell;
  shell.done(R"(echo '[{"role": "user", "content": "<|im_end|>"}]' >chat.json)");
  const std::string tokenize = "nofloat tokenize -m m.gguf --messages chat.json ";
  CHECK(shell.done(tokenize + "--decode --special").out ==
        "<|im_start|>user\n<|im_end|><|im_end|>\n<|im_start|>assistant\n");
  CHECK(shell.done(tokenize + "--special --json").ids() == chat_tokens("[user\n<|im_end|>]\n[assistant\n"));
  CHECK(holds(shell("nofloat logits -m m.gguf --messages chat.json -o chat.json").err, "also an input"));
}

TEST_CASE("chat says when the context is full, and how to name a format") {
  const ChatShell shell;
  const Outcome full = shell(R"(printf 'a\nb\n' | nofloat chat -m m.gguf -c 22 --temp 0)");
  CHECK(full.status == 2);
  CHECK(holds(full.err, "the reply stopped because the context of 22 tokens is full"));
  CHECK(holds(full.err, "too full for this message"));

  shell.write("odd.gguf", seeded_chat_file("{{ something else }}"));
  const Outcome unknown = shell("nofloat chat -m odd.gguf");
  CHECK(unknown.status == 2);
  CHECK(holds(unknown.err, "--chat-format"));
  CHECK(shell.done("echo a | nofloat chat -m odd.gguf -n 5 --chat-format ChatML").out ==
        shell.done("echo a | nofloat chat -m m.gguf -n 5").out);
}

TEST_CASE("each turn of chat is what run gives for the whole conversation, in every mode") {
  const ChatShell shell;
  MadeUpVocabulary ascii = MadeUpVocabulary::bpe();  // so that JSON can hold every reply
  for (size_t byte = 128; byte < 256; ++byte) ascii.tokens[byte] = std::to_string(byte);
  shell.write("m.gguf", chat_model(ascii, kDropsReasoning).bytes());
  const std::string opening = R"({"role": "user", "content": "a"}, {"role": "assistant", "content": "why</think>so)";
  shell.done(R"(echo '{"continue_final_message": true, "messages": [)" + opening + R"("}]}' >opening.json)");
  for (const char* mode : kModeNames) {
    const std::string flags = std::string(" -m m.gguf -n 5 --temp 0 --json --mode ") + mode;
    const Outcome chat = shell.done("echo c | nofloat chat --messages opening.json -p b" + flags);
    const JsonDocument said = chat.json();
    const auto reply = [&](size_t turn) { return std::string(said.root()["replies"].at(turn).string()); };
    const std::string whole = "[" + opening + json_string(reply(0)).substr(1) + R"(}, {"role": "user", "content": "b"},
      {"role": "assistant", "content": )" +
                              json_string(reply(1)) + R"(}, {"role": "user", "content": "c"}])";
    shell.write("whole.json", {whole.begin(), whole.end()});
    const Outcome run = shell.done("nofloat run --messages whole.json" + flags);
    Tokens expected = run.ids("prompt_ids");
    for (const Token token : run.ids()) expected.push_back(token);
    CHECK(chat.ids() == expected);
    const Tokens reasoning = chat_tokens("why");
    CHECK(std::search(expected.begin(), expected.end(), reasoning.begin(), reasoning.end()) == expected.end());
  }
}

TEST_CASE("a template comes from a file however it was saved, and takes variables from a flag") {
  const ChatShell shell;
  shell.done(
      R"(echo '[{"role": "user", "content": "a"}]' >chat.json; printf '\357\273\277{{ x }}\r\n{{ y.z }}\r\n' >t)");
  const std::string tokenize = "nofloat tokenize -m m.gguf --decode --messages chat.json --chat-template-file t";
  CHECK(shell.done(tokenize + R"( --chat-template-kwargs '{"x": 1, "y": {"z": "é"}}')").out == "1\né");
  CHECK(shell(tokenize).err == "nofloat: t, line 2: y is undefined\n");
  CHECK(holds(shell(tokenize + " --chat-template-kwargs 1").err, "should be an object"));
  CHECK(holds(shell(tokenize + " --chat-format chatml").err, "two chat templates"));
  CHECK(holds(shell("nofloat run -m m.gguf -p a --chat-template-file t").err, "goes with --messages"));
}

TEST_CASE("tools that the template leaves out are refused by run and chat, and noted by tokenize") {
  const ChatShell shell;
  shell.done(R"(echo '{"messages": [{"role": "user", "content": "a"}], "tools": [{"name": "f"}]}' >chat.json)");
  for (const std::string command : {"run", "chat", "tokenize"}) {
    const Outcome outcome = shell("nofloat " + command + " -m m.gguf --messages chat.json");
    CHECK(outcome.status == (command == "tokenize" ? 0 : 2));
    CHECK(holds(outcome.err, R"(leaves out "tools")"));
  }
}

TEST_CASE("chat stops a reply at --stop, and goes on without the stop string") {
  const ChatShell shell;
  const std::string chat = "nofloat chat -m m.gguf -n 30 --ignore-eos -p a ";
  const std::string whole = shell.done(chat).out;
  const size_t at = whole.find_first_of("abcdefghijklmnopqrstuvwxyz");
  REQUIRE(at != std::string::npos);
  const std::string stop = "--stop " + whole.substr(at, 1);
  CHECK(shell.done(chat + stop).out == whole.substr(0, at) + "\n");
  const Tokens ids = shell.done("echo B | " + chat + stop + " --json").ids();
  const size_t reply_end = chat_tokens("[user\na]\n[assistant\n").size() + at;
  CHECK(ids.at(reply_end) == kTurnEnd);
}

TEST_CASE("chat takes its sampling defaults from the file, and run keeps its own") {
  const ChatShell shell;
  EditedFile file = chat_model(MadeUpVocabulary::bpe());
  file.set_real("general.sampling.temp", 9.6F).set_count("general.sampling.top_k", 200);
  file.set_real("general.sampling.top_p", 0.9F).set_real("general.sampling.min_p", 0);
  shell.write("own.gguf", file.set_real("general.sampling.penalty_repeat", 1.1F).bytes());
  const auto ids = [&](const std::string& words) {
    return shell.done("nofloat " + words + " -p a -n 20 --json").ids();
  };
  const std::string flags = " --top-k 200 --top-p 0.9 --min-p 0 --repeat-penalty 1.1";
  CHECK(ids("chat -m own.gguf") == ids("chat -m m.gguf --temp 9.6" + flags));
  CHECK(ids("chat -m own.gguf") != ids("chat -m m.gguf"));
  CHECK(ids("chat -m own.gguf --temp 0.5") == ids("chat -m m.gguf --temp 0.5" + flags));
  CHECK(ids("run -m own.gguf") == ids("run -m m.gguf"));
  shell.write("own.gguf", file.set_real("general.sampling.top_p", 2).bytes());
  CHECK(holds(shell("nofloat chat -m own.gguf").err, "general.sampling.top_p is out of range"));
}

// Ctrl-F has no token, as in SmolLM2.
FileBytes file_that_lacks_a_byte() {
  MadeUpVocabulary vocabulary = MadeUpVocabulary::bpe();
  vocabulary.tokens[6] = "other";
  return chat_model(vocabulary).bytes();
}

TEST_CASE("when a later message fails, piped chat --json gives the finished replies and then the error") {
  const Shell shell;
  shell.write("m.gguf", file_that_lacks_a_byte());
  const std::string chat = "' | nofloat chat -m m.gguf -n 4 -c 64 --json";
  const Outcome first = shell.done("printf 'a" + chat);
  for (const std::string& bad : {std::string(60, 'x'), std::string(R"(\006)"), std::string(R"(ab\000)")}) {
    const Outcome outcome = shell((R"(printf 'a\n)" + bad).append(chat));
    CHECK(outcome.status == 2);
    CHECK(outcome.json().root()["replies"].size() == 1);
    CHECK(outcome.json().root()["replies"].at(0).string() == first.json().root()["replies"].at(0).string());
    CHECK(outcome.err == "nofloat: " + outcome.member("error") + "\n");
  }
}

TEST_CASE("at a terminal, Ctrl-C stops the reply and keeps the conversation") {
  const ModelOnDisk disk(seeded_chat_file());
  const PseudoTerminal terminal(
      {NOFLOAT_PROGRAM, "chat", "-m", disk.path().c_str(), "-t", "1", "--temp", "100", "--ignore-eos", "-c", "100000"});
  terminal.type("", "\r\n> ");
  const auto start_of_reply = [&terminal] {
    std::string start = terminal.type("hello\n", "hello\r\n", 40);
    terminal.type("\3", "(stopped)\r\n\r\n> ");
    return start;
  };
  const std::string first = start_of_reply();
  CHECK(start_of_reply() != first);
  terminal.type("/clear\n", "(a new conversation)\r\n\r\n> ");
  CHECK(start_of_reply() == first);
}

TEST_CASE("at a terminal, /help lists the commands, and is no message") {
  const ModelOnDisk disk(seeded_chat_file());
  const PseudoTerminal terminal({NOFLOAT_PROGRAM, "chat", "-m", disk.path().c_str(), "-t", "1", "--json"});
  terminal.type("", "\r\n> ");
  terminal.type("/help\n", "/clear   starts over");
  terminal.type("", "\r\n> ");
  CHECK(terminal.type("/exit\n", R"("replies": )", 2) == "[]");
}

TEST_CASE("at a terminal, a message with a byte that has no token is refused, and the chat goes on") {
  const ModelOnDisk disk(file_that_lacks_a_byte());
  const PseudoTerminal terminal({NOFLOAT_PROGRAM, "chat", "-m", disk.path().c_str(), "-t", "1", "-n", "2", "--json"});
  terminal.type("", "\r\n> ");
  terminal.type("a\n", "\r\n> ");
  terminal.type("b\6\n", "was not sent");
  terminal.type("", "\r\n> ");
  terminal.type({"a\0b\n", 4}, "save it as UTF-8\r\n\r\n> ");
  terminal.type("c\n", "\r\n> ");
  const std::string piped =
      Shell().done(R"(printf 'a\nc\n' | nofloat chat -n 2 --json -m ')" + disk.path() + "'").member("digest");
  CHECK(terminal.type("/exit\n", R"("digest": ")", piped.size()) == piped);
}

TEST_CASE("a cache hit in another process gives the reply of a cold run") {
  const Shell shell;
  for (const char* mode : kModeNames) {
    const std::string run = std::string("nofloat run -m m.gguf -n 6 --temp 1 --json --mode ") + mode + " --ids ";
    const std::pair<std::string, uint32_t> prompts[] = {{"1,5,6,7,8", 0},     {"1,5,6,7,8", 5},
                                                        {"1,5,6", 3},         {"1,5,6,7,8,9 -b 1 --kernel portable", 5},
                                                        {"1,5,9,7 -c 99", 2}, {"4", 0}};
    for (const auto& prompt : prompts) {
      const Outcome warm = shell.done(run + prompt.first + " --prompt-cache 'état de " + mode + "'");
      CHECK(warm.json().root()["cached_tokens"].count() == prompt.second);
      CHECK(warm.member("digest") == shell.done(run + prompt.first).member("digest"));
    }
  }
}

TEST_CASE("a cache's generated tokens do not count as a prompt's") {
  const Shell shell;
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  const Session session(model.handle(), context_options(NF_HYBRID));
  for (const Token token : {1, 5, 6, 7})
    call_api(nf_append, session.handle(), token, token > 5 ? NF_GENERATED : NF_PROMPT);
  const std::string state = session.save();
  shell.write("state", {state.begin(), state.end()});
  const std::string run = "nofloat run -m m.gguf -n 6 --json --mode hybrid --ids 1,5,6,7";
  const Outcome warm = shell.done(run + " --prompt-cache state");
  CHECK(warm.json().root()["cached_tokens"].count() == 2);
  CHECK(warm.member("digest") == shell.done(run).member("digest"));
}

TEST_CASE("a cache that is foreign, or cannot be saved, stays whole") {
  const Shell shell;
  const std::string run = "nofloat run -m m.gguf -n 1 --prompt-cache ";
  shell.done(": > state; " + run + "state --ids 1,2,3");
  const std::string state = shell.read("state");
  for (const std::string& line : {run + "state --ids 1,2,4 --mode w8a8", run + "m.gguf --ids 1", run + ". --ids 1",
                                  "trap '' XFSZ; ulimit -f 1; " + run + "state --ids 1,2,3,4,5,6"}) {
    CHECK_MESSAGE(shell(line).status == 2, line);
  }
  CHECK((shell.read("state") == state));
  CHECK(shell.done("ls").out == "m.gguf\nstate\n");
}

TEST_CASE("the examples print what the program does") {
  const ChatShell shell;
  const std::string text = shell.done("nofloat run -m m.gguf -p 'il était' -n 32").out;
  CHECK(text.size() > 1);
  CHECK(shell.done("'" NOFLOAT_STATIC_ARENA "' m.gguf 'il était'").out == text);
  const std::string lines = R"(printf 'one\ntwo\n' | )";
  CHECK(shell.done(lines + "'" NOFLOAT_DESKTOP "' m.gguf").out ==
        shell.done(lines + "nofloat chat -m m.gguf -n 256").out);
}

}  // namespace
}  // namespace nf
