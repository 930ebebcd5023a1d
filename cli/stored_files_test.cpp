// cli/stored_files_test.cpp: the files that the program reads back, as people save them and as other versions write
// them.
#ifndef _WIN32
#include "testing/chat.h"
#include "testing/checkpoint.h"
#include "testing/program.h"

namespace nf {
namespace {

std::string with_line_ends(std::string_view text, std::string_view ending) {
  std::string result;
  for (const char c : text) c == '\n' ? result += ending : result += c;
  return result;
}

// Of ASCII text. `high` is the place of each unit's zero byte.
std::string as_utf16(std::string_view text, std::string start, size_t high) {
  for (const char c : text) start += high == 0 ? std::string{'\0', c} : std::string{c, '\0'};
  return start;
}

// A folder with one file of each kind.
struct Archive : Shell {
  Archive() {
    write("m.gguf", seeded_chat_file());
    for (const auto& [name, bytes] : TinyCheckpoint().files())
      save("hf/" + name, bytes + (name.ends_with("json") ? "\n" : ""));
    save("hf/generation_config.json", "{\n}\n");
    save("chat.json", "[\n{\"role\": \"user\",\n\"content\": \"a\\r\\nb\"}\n]\n");
    save("ids.txt", "97,\n98\n99\n");
    save("suite.json", R"({"defaults": {"model": "m.gguf", "n-predict": 3}, "cases": [
{"name": "run", "prompt": "a"},
{"name": "list", "gate": "tokens", "prompt": ["a", "b\n"], "n-predict": 20, "ignore-eos": true,
 "min-top1": 0, "max-kl": 9, "max-margin": 99}]}
)");
    done("nofloat gate suite suite.json --record && nofloat gate suite suite.json --shard 1/1 >shard.json");
    done("nofloat run -m m.gguf -p a -n 3 --receipt receipt.json");
  }

  void save(const std::string& name, const std::string& text) const { write(name, {text.begin(), text.end()}); }
  void replace(const std::string& name, const std::string& old_text, const std::string& new_text) const {
    std::string text = read(name);
    REQUIRE(holds(text, old_text));
    save(name, text.replace(text.find(old_text), old_text.size(), new_text));
  }
};

const std::string kConvert = "nofloat convert hf -o out.gguf && cksum out.gguf";
const std::string kSuite = "nofloat gate suite suite.json";
const std::string kVerify = "nofloat verify receipt.json -m m.gguf";
const std::string kMerge = "nofloat gate merge shard.json";

TEST_CASE("every file with a syntax reads the same however it was saved, or the message names the cause") {
  const Archive shell;
  const std::pair<std::string, std::string> readers[] = {
      {"suite.json", kSuite + " --json"},
      {"receipt.json", kVerify},
      {"shard.json", kMerge + " --json"},
      {"chat.json", "nofloat tokenize -m m.gguf --messages chat.json"},
      {"ids.txt", "nofloat tokenize -m m.gguf --decode -f ids.txt"},
      {"hf/config.json", kConvert},
      {"hf/tokenizer.json", kConvert},
      {"hf/generation_config.json", kConvert}};
  for (const auto& [name, line] : readers) {
    const std::string context = name;
    CAPTURE(context);
    const std::string clean = shell.read(name);
    const std::string expected = shell.done(line).out;
    shell.save(name, "\xEF\xBB\xBF" + with_line_ends("\n" + clean, "\r\n \t\r\n"));
    CHECK(shell.done(line).out == expected);

    const auto refusal = [&shell, &file = name, &command = line](const std::string& text) {
      shell.save(file, text);
      const Outcome outcome = shell(command);
      return outcome.status == 2 ? outcome.err : "";
    };
    for (const std::string& wide : {as_utf16(clean, "\xFF\xFE", 1), as_utf16(clean, "", 1), as_utf16(clean, "", 0)}) {
      CHECK(holds(refusal(wide), name + ": this is UTF-16"));
    }
    for (const char* ending : {"\r\n", "\r"}) {
      CHECK(holds(refusal("\xEF\xBB\xBF" + with_line_ends("\n\n [?", ending)), name + ":3:3: "));
    }
    shell.save(name, clean);
  }
}

TEST_CASE("a chat template converts the same however it was saved, and UTF-16 is refused") {
  const Archive shell;
  shell.save("hf/chat_template.jinja", "a\nb\nc");
  const std::string expected = shell.done(kConvert).out;
  shell.save("hf/chat_template.jinja",
             "\xEF\xBB\xBF"
             "a\r\nb\rc");
  CHECK(shell.done(kConvert).out == expected);
  shell.save("hf/chat_template.jinja", as_utf16("a", "\xFF\xFE", 1));
  CHECK(holds(shell(kConvert).err, "UTF-16"));
}

TEST_CASE("a prompt keeps its bytes") {
  const Archive shell;
  for (const std::string text : {"\xEF\xBB\xBF\r\n\r\nx \r\n", "\xFF\xFEx"}) {
    shell.save("prompt", text);
    const Outcome outcome = shell.done("nofloat tokenize -m m.gguf -f prompt --json");
    CHECK(outcome.ids() == chat_tokens(text));
    CHECK(holds(outcome.err, "UTF-16") == text.starts_with('\xFF'));
  }
}

TEST_CASE("each stored file carries its two versions, and another of either is named") {
  const Archive shell;
  const std::string own = "\"arithmetic_version\": " + std::to_string(kArithmeticVersion);
  for (const auto& [kind, line] :
       {std::pair<std::string, std::string>{"suite", kSuite}, {"receipt", kVerify}, {"shard", kMerge}}) {
    const std::string name = kind + ".json";
    const std::string clean = shell.read(name);
    const std::string format = kind == "receipt" ? "2" : "1";
    shell.replace(name, "_format\": " + format, "_format\": 3, \"new\": 0");
    const Outcome newer = shell(line);
    CHECK(newer.status == 2);
    CHECK(holds(newer.err, "_format\" is 3, and this version of nofloat reads format " + format + ": use a newer one"));

    shell.save(name, clean);
    shell.replace(name, own, "\"arithmetic_version\": 99");
    const Outcome foreign = shell(line);
    CHECK(foreign.status != 0);
    CHECK(holds(foreign.out + foreign.err, "is of arithmetic version 99"));
  }
  shell.done(kSuite + " --record && " + kSuite);
  CHECK(holds(shell("nofloat verify shard.json -m m.gguf").err, "is not a receipt"));
  CHECK(holds(shell("nofloat gate merge receipt.json").err, "is not a shard"));
}

TEST_CASE("no stored file depends on the kernels, the threads, the batch or the folder") {
  const Archive shell;
  const auto stored = [&shell](const std::string& folder, const std::string& flags) {
    std::string line = "mkdir " + folder + " && cd " + folder + " && cp ../m.gguf . && cp m.gguf " + folder + ".any";
    // A shard holds the last part of a model's path, for its page.
    for (const char* words :
         {"run -p 'a tale' -n 5 --mode hybrid --temp 1 --receipt r --prompt-cache s -m \"$PWD\"/*.any",
          "gate tokens -n 4 --shard 1/2 -m \"$PWD\"/m.gguf",
          "gate distribution -p 'a tale of it' -c 6 --shard 1/2 -m \"$PWD\"/m.gguf"}) {
      line.append(" && nofloat ").append(words).append(" ").append(flags);
    }
    return shell.done(line + " && cat r s").out;
  };
  CHECK((stored("a", "-t 1 -b 1 --kernel portable") == stored("b", "-t 3")));
}

TEST_CASE("a receipt holds no number that a JSON tool would round") {
  const Shell shell;
  shell.done("nofloat run -m m.gguf -p a -n 9 --temp 5 -s 18446744073709551615 --receipt receipt.json && " + kVerify);
  CHECK(holds(shell.read("receipt.json"), R"("seed": "18446744073709551615")"));
}

TEST_CASE("no output can be read by anyone who cannot read the inputs") {
  const Shell shell;
  shell.done(R"(echo a tale of it >text; echo '{"cases": [{"name": "a", "model": "../m.gguf", "file": "../text",)"
             R"( "n-predict": 1}]}' >suite)");
  const auto modes = [&shell](const std::string& change, const std::string& words) {
    return shell
        .done("umask 022; rm -rf w; mkdir w; chmod 644 text m.gguf; " + change + "; nofloat " + words +
              " >/dev/null; ls -l w | grep '^-' | cut -c 1-10 | sort -u")
        .out;
  };
  for (const std::string words :
       {"run -m m.gguf -f text -n 1 --receipt w/r", "run -m m.gguf -f - -n 1 --receipt w/r <text",
        "run -m m.gguf -f text -n 1 --prompt-cache state --receipt w/r", "logits -m m.gguf -f text -o w/l",
        "trace -m m.gguf -f text --out w", "gate tokens -m m.gguf -f text -n 2 --out w"}) {
    CAPTURE(words);
    CHECK(modes("chmod 600 text", words) == "-rw-------\n");
    CHECK(modes("chmod 640 text", words) == "-rw-r-----\n");
    CHECK(modes("chmod 444 text", words) == "-rw-r--r--\n");
  }
  CHECK(modes("chmod 600 m.gguf", "convert m.gguf -o w/c") == "-rw-------\n");
  CHECK(modes("chmod 600 text; : >w/l", "logits -m m.gguf -f text -o w/l") == "-rw-------\n");
  CHECK(modes("chmod 600 text; cp suite w/s", "gate suite w/s --record") == "-rw-------\n");
  CHECK(modes("cp suite w/s; chmod 664 w/s", "gate suite w/s --record") == "-rw-rw-r--\n");
}

TEST_CASE("a prompt cache is private, whether it is new, replaced or only read") {
  const Shell shell;
  for (const std::string prompt : {"a", "ab", "ab"}) {
    shell.done("umask 0; chmod 666 state; nofloat run -m m.gguf -n 1 --prompt-cache state -p " + prompt);
    CHECK(shell.done("ls -l state").out.starts_with("-rw-------"));
  }
}

TEST_CASE("runs that share a prompt cache at once each give what they give alone") {
  const Shell shell;
  shell.done(R"(run() { nofloat run -m m.gguf -n 2 -t 1 --json "$@" | grep -o '"digest": "[0-9a-f]*"'; }
    for prompt in a 'a tale' 'another, longer tale'; do
      (for i in 1 2 3 4 5 6 7 8; do run -p "$prompt" --prompt-cache state || echo failed; done | uniq >"$prompt.shared") &
    done; wait
    for prompt in a 'a tale' 'another, longer tale'; do run -p "$prompt" | cmp - "$prompt.shared" || exit; done)");
}

}  // namespace
}  // namespace nf
#endif
