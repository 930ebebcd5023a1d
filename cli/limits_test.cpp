// cli/limits_test.cpp: past each limit of docs/limits.md, the program refuses in one line, with its memory and CPU time
// capped. Inputs that were crafted to be slow end under the same caps.
#include <sys/resource.h>

#include "host/json/json_writer.h"
#include "host/serve/request_engine.h"
#include "testing/checkpoint.h"
#include "testing/edited_file.h"
#include "testing/fork.h"
#include "testing/gguf_writer.h"
#include "testing/program.h"
#include "testing/tokenizer.h"

namespace nf {
namespace {

using namespace std::string_literals;

#ifdef NOFLOAT_SANITIZED  // the address sanitizer reserves terabytes
constexpr bool kCapsMemory = false;
#else
constexpr bool kCapsMemory = true;
#endif
const std::string kCaps = kCapsMemory ? "ulimit -t 10; ulimit -v 2000000; " : "ulimit -t 60; ";

class CappedShell : public Shell {
 public:
  const CappedShell& with(const std::string& name, const std::string& bytes) const {
    write(name, FileBytes(bytes.begin(), bytes.end()));
    return *this;
  }
  const CappedShell& with(const TinyCheckpoint& checkpoint) const {
    for (const auto& [name, bytes] : checkpoint.files()) with("c/" + name, bytes);
    return *this;
  }
  // Pads a file with zeros, which take no room on the disk.
  const CappedShell& padded(const std::string& name, const std::string& size) const {
    done("truncate -s " + size + " " + name);
    return *this;
  }

  void refuses(const std::string& words, std::string_view reason) const {
    const Outcome outcome = (*this)(kCaps + "nofloat " + words);
    INFO(words, ": ", outcome.err);
    CHECK(outcome.status == 2);
    CHECK(holds(outcome.err, reason));
    CHECK(std::ranges::count(outcome.err, '\n') == 1);
  }
};

std::string repeated(const std::string& text, size_t count) {
  std::string result = text;
  while (result.size() < text.size() * count) result += result;
  return result.substr(0, text.size() * count);
}

std::string u64(uint64_t value) {
  uint8_t bytes[8];
  store_le(bytes, value);
  return std::string(view(Bytes(bytes)));
}
std::string u32(uint32_t value) { return u64(value).substr(0, 4); }

// 1100 texts, whose hashes all point to the start of a table.
std::vector<std::string> colliding(const std::function<bool(const std::string&)>& is_near_start) {
  std::vector<std::string> texts;
  for (uint32_t number = 10; texts.size() < 1100; ++number) {
    if (const std::string text = std::to_string(number); is_near_start(text)) texts.push_back(text);
  }
  return texts;
}

const std::string kRun = "run -m x --ids 1 -n 1 -t 1";
const std::string kTokenize = "tokenize -m x -p a";
const std::string kConvert = "convert c -o out.gguf -t 1";

TEST_CASE("a GGUF file that claims too much is refused") {
  const CappedShell shell;
  const auto header = [](uint64_t tensors, uint64_t keys) { return "GGUF" + u32(3) + u64(tensors) + u64(keys); };
  const std::string name = u64(1) + "a";
  shell.with("x", header((1 << 20) + 1, 0)).refuses(kRun, "past the limits");
  shell.with("x", header(0, (1 << 16) + 1)).refuses(kRun, "past the limits");
  shell.with("x", header(0, 1) + name + u32(9) + u32(0) + u64((1 << 30) + 1)).refuses(kRun, "over 2^30 elements");
  shell.with("x", header(0, 1) + name + u32(9) + u32(9) + u64(1)).refuses(kRun, "nested arrays");
  shell.with("x", header(0, 1) + u64((1 << 30) + 1)).refuses(kRun, "ends inside its metadata");
  shell.with("x", header(1, 0) + name + u32(5)).refuses(kRun, "over 4 dimensions");
  shell.with("x", header(1, 0) + name + u32(2) + u64(1 << 28) + u64((1 << 28) + 1)).refuses(kRun, "is too large");
}

TEST_CASE("tensors cannot share their bytes, so that a small file is never a long job") {
  const CappedShell shell;
  const std::string tensor = u64(1) + "a" + u32(1) + u64(1 << 18) + u32(0) + u64(0);
  shell.with("x", "GGUF" + u32(3) + u64(1000) + u64(0) + repeated(tensor, 1000)).padded("x", "2M");
  shell.refuses("convert x -o out.gguf -t 1", "the tensors overlap");

  TinyCheckpoint checkpoint;
  const std::string entry = R"({"dtype": "F32", "shape": [1], "data_offsets": [0, 4]})";
  const std::string header = object_of({{"a", entry}, {"b", entry}});
  checkpoint.other_files["model.safetensors"] = u64(header.size()) + header + u32(0);
  shell.with(checkpoint).refuses(kConvert, "\"b\" overlaps another tensor");
}

TEST_CASE("a model that is larger than any limit on its shape is refused") {
  const CappedShell shell;
  const auto refuses = [&](const char* architecture, const std::string& key, uint32_t limit, uint32_t experts = 8) {
    EditedFile file(Recipe{.architecture = architecture, .experts = 8});
    file.set_count(architecture + ".expert_count"s, experts).set_count(architecture + ("." + key), limit + 1);
    shell.write("x", file.bytes());
    shell.refuses(kRun, key + " is " + std::to_string(limit + 1) + ", and must be from 1 to " + std::to_string(limit));
  };
  refuses("llama", "block_count", 512);
  refuses("llama", "embedding_length", 1 << 17);
  refuses("llama", "feed_forward_length", 1 << 17);
  refuses("llama", "attention.key_length", 1024);
  refuses("llama", "expert_count", 1024);
  refuses("llama", "expert_used_count", 256, 1024);
  refuses("deepseek2", "attention.kv_lora_rank", 1024);

  EditedFile file(Recipe{});
  file.tensors["token_embd.weight"] = {TensorType::kF16, {1, (1 << 24) + 1}, FileBytes((2 << 24) + 2)};
  shell.write("x", file.bytes());
  shell.refuses(kRun, "the limit is 16777216");
}

TEST_CASE("a vocabulary with too many tokens, or one that is too long, is refused") {
  const CappedShell shell;
  const auto refuses = [&](MadeUpVocabulary vocabulary, size_t size, TokenKind kind, const char* reason) {
    vocabulary.add(std::string(size, 'a'), kind);
    shell.with("x", vocabulary.file()).refuses(kTokenize, reason);
  };
  refuses(MadeUpVocabulary::bpe(), 4097, TokenKind::kNormal, "longer than 4096");
  refuses(MadeUpVocabulary::bpe(), 257, TokenKind::kUserDefined, "longer than 256");
  refuses({.texts = {{"tokenizer.ggml.model", "rwkv"}}}, 257, TokenKind::kNormal, "longer than 256");

  const std::string empty_tokens = gguf::written_file([](gguf::Writer& writer) {
    writer.put_text("tokenizer.ggml.model", "llama");
    writer.begin_array("tokenizer.ggml.tokens", gguf::ValueType::kString, (1 << 24) + 1);
  });
  shell.with("x", empty_tokens).padded("x", "129M").refuses(kTokenize, "over 2^24 strings");

  TinyCheckpoint checkpoint;
  checkpoint.tokenizer["model"] = object_of({{"vocab", object_of({{std::string(4097, 'a'), "0"}})}});
  shell.with(checkpoint).refuses(kConvert, "longer than 4096");
}

TEST_CASE("tokens and merges whose hashes were made to collide are refused") {
  const CappedShell shell;
  const auto texts = colliding([](const std::string& text) { return tokenizer::hash_of(text) < 1 << 24; });
  MadeUpVocabulary vocabulary = MadeUpVocabulary::bpe();
  vocabulary.merges = texts;
  shell.with("x", vocabulary.file()).refuses(kTokenize, "merges were chosen so that their hashes collide");
  for (const std::string& text : texts) vocabulary.add(text);
  shell.with("x", vocabulary.file()).refuses(kTokenize, "tokens were chosen so that their hashes collide");

  Members ids;
  for (const auto& text :
       colliding([](std::string_view text) { return std::hash<std::string_view>{}(text) % 4096 < 32; })) {
    ids.emplace(text, std::to_string(ids.size() + 10));
  }
  TinyCheckpoint checkpoint;
  checkpoint.tensors["model.embed_tokens.weight"].shape[0] = 1200;
  checkpoint.tokenizer["model"] = object_of({{"vocab", object_of(ids)}});
  shell.with(checkpoint).refuses(kConvert, "tokens were chosen so that their hashes collide");
}

TEST_CASE("a chat template that is too large, or would fill the memory, is refused") {
  const CappedShell shell;
  shell.with("x", MadeUpVocabulary::bpe().file()).with("talk", R"([{"role": "user", "content": "a"}])");
  const std::string tokenize = "tokenize -m x --messages talk --chat-template-file t";
  shell.padded("t", "1025K").refuses(tokenize, "over the limit of 1048576 bytes");
  shell.with("t", "{{ ('a' * 999999) * 999999 }}").refuses(tokenize, "t, line 1: it needs more than 256 MiB");
}

TEST_CASE("a file that is too large is refused unread") {
  const CappedShell shell;
  shell.padded("huge", "8G");
  shell.refuses("tokenize -m m.gguf -f huge", "over the limit of 536870912 bytes");
  for (const char* command : {"gate suite", "gate merge", "verify -m m.gguf", "run -m m.gguf --messages"}) {
    shell.refuses(command + " huge"s, "over the limit of 268435456 bytes");
  }
  TinyCheckpoint checkpoint;
  shell.with(checkpoint).padded("c/chat_template.jinja", "8G").refuses(kConvert, "over the limit of 1073741824 bytes");
  shell.done("rm c/tokenizer.json");
  shell.padded("c/tokenizer.model", "8G").refuses(kConvert, "over the limit of 67108864 bytes");
  shell.with("c/model.safetensors", u64((1 << 28) + 1) + "{").padded("c/model.safetensors", "257M");
  shell.refuses(kConvert, "its header is too large");
}

TEST_CASE("a line of prompts that is too long fails") {
  const CappedShell shell;
  const Outcome outcome = shell.with("x", "{}").padded("x", "200M")(kCaps + "nofloat run -m m.gguf --prompts x -t 1");
  CHECK(outcome.status != 0);
  CHECK(holds(outcome.out + outcome.err, "a line may have 67108864 bytes"));
}

TEST_CASE("JSON that is too deep or has too many values is refused") {
  const CappedShell shell;
  shell.with("x", std::string(1 << 20, '[')).refuses("gate suite x", "nested more than 128 deep");
  shell.with("x", "[" + repeated("0,", 1 << 24)).refuses("gate suite x", "more than 16777216 values");
}

TEST_CASE("a .npy file with a header of a million axes is refused") {
  const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (" + repeated("1,", 1 << 20) + ")}";
  const CappedShell shell;
  shell.with("x", "\x93NUMPY\2\0"s + u32(static_cast<uint32_t>(header.size())) + header + u32(0));
  shell.refuses("gate peer -m m.gguf --ids 1 --logits x -t 1", "is cut short or damaged");
}

TEST_CASE("a suite cannot copy large defaults into many cases") {
  std::string cases = R"({"name": "last"})";
  for (int i = 0; i < 10000; ++i) cases += R"(, {"name": ")" + std::to_string(i) + "\"}";
  const std::string defaults = object_of({{"model", "\"m.gguf\""}, {"prompt", json_string(std::string(1 << 20, 'a'))}});
  const CappedShell shell;
  shell.with("x", object_of({{"defaults", defaults}, {"cases", "[" + cases + "]"}}));
  shell.refuses("gate suite x --list", "over 256 MiB in all the cases");
}

TEST_CASE("a shard's job is compared in one pass, however many keys it has") {
  std::string job = "{";
  for (int i = 0; i < 200000; ++i) job += '"' + std::to_string(i) + "\": 0, ";
  const CappedShell shell;
  shell.with("x", R"({"shard_format": 1, "kind": "gate tokens", "shard": 1, "shards": 2, "items": 0, "records": [], )"
                  R"("arithmetic_version": )" +
                      std::to_string(kArithmeticVersion) + ", \"job\": " + job + "\"\": 0}}");
  shell.refuses("gate merge x", "shard 2/2 is missing");
}

TEST_CASE("a context, a count of threads, sequences or shards, or a sampler's setting past its limit is refused") {
  const CappedShell shell;
  shell.refuses("run -m m.gguf --ids 1 -c 16777217", "16777216");
  shell.refuses("run -m m.gguf --ids 1 -t 1025", "1024");
  shell.refuses("gate tokens -m m.gguf -t 1 -np 1025", "1024");
  shell.refuses("run -m m.gguf --ids 1 --temp 1001", "1000");
  shell.refuses("gate tokens -m m.gguf -t 1 --shard 1/100001", "100000");
}

// Each token takes 256 KiB of KV cache, and the whole context 32 GiB.
const std::string kSeedDeep =
    "nofloat seed -o deep --layers 32 --width 32 --hidden 32 --heads 8 --kv-heads 8 --head-size 128 --vocabulary 300 "
    "--context 131072";

TEST_CASE("a run with no limit takes memory as its text grows, whatever the model's context") {
  const Shell shell;
  const Outcome few = shell.done(kSeedDeep + " >/dev/null && nofloat run -m deep -p a -n 3 -t 1 --json");
  const std::string run = "nofloat run -m deep -t 1 --stop-ids " + std::to_string(few.ids().at(2));
  const std::string expected = shell.done(run + " -n 3 -p a --json").member("digest");
  const std::string piped = R"(echo '"a"' | )" + run + " -n -1 --prompts -";
  for (const std::string& caps : {std::string(), kCaps}) {
    CHECK(shell.done(caps + run + " -n -1 -p a --json").member("digest") == expected);
    CHECK(shell.done(caps + piped).member("digest") == expected);
  }
}

TEST_CASE("a chat whose context was halved says so when it is full" * doctest::skip(!kCapsMemory)) {
  const CappedShell shell;
  shell.with("t", "{{ messages[-1].content }}").done(kSeedDeep);
  const Outcome chat =
      shell.done("ulimit -v 50000; nofloat chat -m deep -t 1 -b 8 -p a --ignore-eos --chat-template-file t");
  CHECK(holds(chat.err, "tokens is full, and the system gave no memory for a larger one"));
  CHECK_FALSE(holds(chat.err, "8192"));
}

TEST_CASE("the next turn takes over a context that was halved, with its cache" * doctest::skip(!kCapsMemory)) {
  const ModelOnDisk disk(
      seeded_file({.layers = 32, .width = 32, .hidden = 32, .heads = 8, .kv_heads = 8, .head_size = 128}));
  const LoadedModel model(disk.path());
  const auto reuses = [&] {
    const rlimit memory{rlim_t{3} << 30, rlim_t{3} << 30};
    setrlimit(RLIMIT_AS, &memory);
    RequestEngine engine(model.handle(), context_options(NF_LOSSLESS, 131072), 1);
    bool reused = false;
    const auto done = [&](const Completion& turn) { reused = turn.reused >= 3 && turn.sequence().capacity() < 131072; };
    for (const Tokens& prompt : {Tokens{1, 5, 6}, Tokens{1, 5, 6, 7}}) {
      engine.submit({.prompt = prompt}, {done, [](const Error&) {}, {}, [](Token) { return false; }});
      engine.finish();
    }
    return reused;
  };
  CHECK(status_in_child(reuses) == 0);
}

TEST_CASE("tokenizing prose reserves a few times its size, and no more" * doctest::skip(!kCapsMemory)) {
  const CappedShell shell;
  shell.with("x", MadeUpVocabulary::bpe().file()).with("text", repeated("a few words ", 400000));  // 4.8 MB
  CHECK(shell.done("ulimit -v 190000; nofloat tokenize -m x -f text").out.size() > 4800000);
}

TEST_CASE("a line of prompts waits for the memory of a running one, and fails only if it cannot run alone" *
          doctest::skip(!kCapsMemory)) {
  const CappedShell shell;
  const Outcome few = shell.done(kSeedDeep + " >/dev/null && nofloat run -m deep -p a -n 3 -t 1 --json");
  const std::string run = "nofloat run -m deep -t 1 --prompts x --stop-ids " + std::to_string(few.ids().at(2));
  shell.with("x", repeated("\"a\"\n", 3));
  CHECK(shell.done(kCaps + run + " -n 5000").out == shell.done(run + " -n 5000").out);
  CHECK(holds(shell(kCaps + run + " -n 50000").err, "cannot get"));
}

}  // namespace
}  // namespace nf
