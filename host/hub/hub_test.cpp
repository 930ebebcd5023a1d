// host/hub/hub_test.cpp: fetching through the real curl, from a mock of the Hub.
#include "host/hub/hub.h"

#include <doctest/doctest.h>

#ifdef _WIN32

TEST_CASE("fetching works against a mock server, which needs POSIX sockets" * doctest::skip()) {}

#else

#include <future>
#include <utility>

#include "host/hub/cache.h"
#include "host/os/process.h"
#include "testing/checkpoint.h"
#include "testing/gguf_writer.h"
#include "testing/mock_hub.h"

namespace nf {
namespace {

namespace fs = std::filesystem;
using RepositoryFiles = std::vector<std::string>;
using Seconds = std::vector<uint32_t>;

bool lacks_curl() {
  static const bool lacks = error_of([] {
                              run_program({"curl", "--version"}, "", [](std::string_view) {});
                            }) != "no error";
  return lacks;
}

// A GGUF file of 200 KB, which differs with `fill`.
std::string model(char fill = 'a') {
  const auto describe = [](gguf::Writer& writer) {
    writer.put_tensor("t", TensorType::kF32, std::vector<uint64_t>{50000});
  };
  return gguf::written_file(describe, {std::string(200000, fill)});
}

std::string cut(const std::string& answer) { return answer.substr(0, answer.size() - 20000); }
std::string headers_only(const std::string& answer) { return answer.substr(0, answer.find("\r\n\r\n") + 4); }
std::string zeroed(std::string answer) { return answer.replace(70000, 65536, 65536, '\0'); }

// A user with empty caches, whose waits take no time.
struct User {
  explicit User(bool has_listing = true) : server(has_listing) {
    hub.tell = [this](std::string_view line) { told.append(line); };
    hub.wait = [this](uint32_t seconds) { waits.push_back(seconds); };
  }

  std::string read(const std::string& name, const std::string& file = "") const {
    return read_file(hub.fetch(name, file));
  }

  RepositoryFiles listed() const {
    RepositoryFiles names;
    for (const CachedModel& cached : list_cached(hub.cache)) names.push_back(cached.name);
    return names;
  }

  // As huggingface_hub leaves them.
  void share(const std::string& commit, const MockHub::Files& files) const {
    shared.write("models--O--n/refs/main", commit);
    for (const auto& [name, bytes] : files) {
      const std::string blob = "blobs/" + sha256_of(bytes).substr(0, MockHub::is_large(name) ? 64 : 40);
      const fs::path link = fs::path(shared / "models--O--n/snapshots") / commit / name;
      shared.write("models--O--n/" + blob, bytes);
      fs::create_directories(link.parent_path());
      fs::create_symlink("../../" + blob, link);
    }
  }

  MockHub server;
  ScratchFolder cache;
  ScratchFolder shared;
  Hub hub{.endpoint = server.url() + "/", .cache = cache.path(), .shared_cache = shared.path()};
  std::string told;
  Seconds waits;
};

TEST_CASE("a checkpoint is fetched and converted once, and then needs no network" * doctest::skip(lacks_curl())) {
  for (const int kind : {0, 1, 2, 3}) {
    User user(kind < 2);
    TinyCheckpoint checkpoint;
    checkpoint.sharded = kind % 2 != 0;
    checkpoint.other_files = {{"chat_template.jinja", "template"}, {"m-Q4_K_M.gguf", model()}};
    if (kind < 2) checkpoint.other_files["additional_chat_templates/tool_use.jinja"] = "tools";
    user.server.push(checkpoint.files());
    const std::string path = user.hub.fetch("o/n");
    CHECK((read_file(path) == converted(checkpoint, TensorType::kQ8_0).bytes));
    CHECK(user.cache.files() == RepositoryFiles{"o/n/converted-2-q8_0.gguf", "o/n/lock"});

    const size_t requests = user.server.count();
    CHECK(user.hub.fetch("O/N") == path);
    user.hub.offline = true;
    CHECK(user.hub.fetch("o/n") == path);
    CHECK_ERROR("not in the cache", user.hub.fetch("o/other"));
    CHECK(user.server.count() == requests);
  }
}

TEST_CASE("a model from the older converter is made again, and the older file stays" * doctest::skip(lacks_curl())) {
  User user;
  const TinyCheckpoint checkpoint;
  user.server.push(checkpoint.files());
  const std::string older = user.cache.write("o/n/converted-q8_0.gguf", "older");
  user.hub.offline = true;
  CHECK_ERROR("older converter", user.hub.fetch("o/n"));
  user.hub.offline = false;
  CHECK((user.read("o/n") == converted(checkpoint, TensorType::kQ8_0).bytes));
  CHECK(read_file(older) == "older");
  CHECK(user.listed() == RepositoryFiles{"o/n", "o/n:converted-q8_0.gguf"});
}

TEST_CASE("a tag or a bare GGUF repository picks a file, whatever is cached, and then needs no network" *
          doctest::skip(lacks_curl())) {
  User user;
  user.server.push({{"config.json", "{}"}, {"m-Q2_K.gguf", model('2')}, {"m-Q4_K_M.gguf", model('4')}});
  CHECK((user.read("o/n:q2_k") == model('2')));
  user.hub.offline = true;
  CHECK_ERROR("not in the cache", user.hub.fetch("o/n"));
  user.hub.offline = false;
  CHECK((user.read("o/n") == model('4')));
  CHECK((user.read("o/n:Q4_K_M") == model('4')));
  CHECK(user.server.count("/storage/") == 2);
  CHECK_ERROR("no q5_0 file in o/n; it has m-Q2_K.gguf, m-Q4_K_M.gguf", user.hub.fetch("o/n:Q5_0"));
  CHECK_ERROR("no x.gguf in o/n; it has m-Q2_K.gguf", user.hub.fetch("o/n", "x.gguf"));

  const size_t requests = user.server.count();
  CHECK((user.read("o/n:Q2_K") == model('2')));
  for (const char* name : {"o/n", "O/N:q4_k_m", "o/n:m-Q4_K_M.gguf"}) CHECK((user.read(name) == model('4')));
  CHECK(user.server.count() == requests);
}

TEST_CASE("a mirror with no list serves a file by its name, which a tag then finds" * doctest::skip(lacks_curl())) {
  User user(false);
  user.server.push({{"m-Q8_0.gguf", model()}});
  for (const char* name : {"o/n", "o/n:Q8_0"}) CHECK_ERROR("-hff", user.hub.fetch(name));
  user.server.answer("/api/", http_response("200 OK", "<html>"));
  CHECK(user.hub.fetch("o/n", "m-Q8_0.gguf") == user.cache / "o/n/files/m-Q8_0.gguf");
  CHECK((user.read("o/n:Q8_0") == model()));
}

TEST_CASE("a split file is fetched in all its parts, once, by callers that race" * doctest::skip(lacks_curl())) {
  User user;
  user.server.push({{"q/a #-00001-of-00002.gguf", gguf::written_part(0, 2, 2)},
                    {"q/a #-00002-of-00002.gguf", gguf::written_part(1, 2, 2)}});
  const auto fetch = [&] { return ModelFiles(user.hub.fetch("o/n", "q/a #-00002-of-00002.gguf")).parts().size(); };
  std::future<size_t> other = std::async(std::launch::async, fetch);
  CHECK(fetch() == 2);
  CHECK(other.get() == 2);
  CHECK(user.server.count("/storage/") == 2);
}

TEST_CASE("a transfer that is cut at 90% resumes, in this run or the next" * doctest::skip(lacks_curl())) {
  const std::string rest = "Range: bytes=" + std::to_string(model().size() - 20000) + "-";
  for (const bool has_listing : {true, false}) {
    User user(has_listing);
    user.server.push({{"a.gguf", model()}, {"b.gguf", model('b')}});
    user.server.fail("/storage/", cut);
    CHECK((user.read("o/n:a.gguf") == model()));
    CHECK(user.server.count("/storage/") == 2);
    CHECK(user.server.count(rest) == 2);  // at the Hub and at its storage

    user.server.fail("/storage/", cut);
    user.server.fail("/storage/", headers_only, 4);
    CHECK_ERROR("try again when online", user.hub.fetch("o/n:b.gguf"));
    CHECK(user.listed() == RepositoryFiles{"o/n:a.gguf", "o/n:unfinished"});
    const size_t resumed = user.server.count(rest);
    CHECK((user.read("o/n:b.gguf") == model('b')));
    CHECK(user.server.count(rest) == resumed + 2);
    CHECK(user.cache.files() == RepositoryFiles{"o/n/files/a.gguf", "o/n/files/b.gguf", "o/n/lock"});
  }
}

TEST_CASE("what an earlier run left is kept only if it belongs to the file" * doctest::skip(lacks_curl())) {
  for (const bool has_listing : {true, false}) {
    for (const std::string& left : {model('b').substr(0, 9999), model('b'), model() + "x", model()}) {
      User user(has_listing);
      user.server.push({{"m.gguf", model()}});
      user.cache.write("o/n/staging/files/m.gguf", left);
      if (left == model())
        user.server.fail(
            "/storage/", [](const std::string& raw) { return raw.substr(0, 999); }, 9);
      CHECK((user.read("o/n:m.gguf") == model()));
    }
  }
  User user;
  const TinyCheckpoint checkpoint;
  user.server.push(checkpoint.files());
  user.cache.write("o/n/staging/files/chat_template.jinja", "of an older commit");
  user.cache.write("o/n/staging/files/config.json", "{ ");
  CHECK((user.read("o/n") == converted(checkpoint, TensorType::kQ8_0).bytes));
}

TEST_CASE("a server that takes no ranges, or gives no hash, is read from the start" * doctest::skip(lacks_curl())) {
  User user;
  user.server.push({{"m.gguf", model()}});
  user.server.fail("/storage/", cut);
  user.server.answer("/storage/", http_response("200 OK", model()));
  CHECK((user.read("o/n:m.gguf") == model()));
  CHECK(user.server.count("/storage/") == 2);

  User other(false);
  other.server.answer("m.gguf", cut(http_response("200 OK", model('b'))));
  other.server.answer("m.gguf", http_response("200 OK", model()));
  CHECK((other.read("o/n:m.gguf") == model()));
  CHECK(other.server.count("Range") == 0);
}

TEST_CASE("a busy server is asked again after the wait that it names, within limits" * doctest::skip(lacks_curl())) {
  User user;
  user.server.push({{"a.gguf", model()}, {"b.gguf", model()}});
  user.server.answer("/api/", http_response("429 Too Many Requests\r\nRateLimit: \"api\";r=0;t=55", "slow down"));
  user.server.answer("/resolve/", http_response("429 Too Many Requests\r\nRetry-After: 7", "slow down"));
  CHECK((user.read("o/n:a.gguf") == model()));
  CHECK(std::exchange(user.waits, {}) == Seconds{55, 7});
  CHECK(user.told.find("HTTP 429; trying again in 7 s") != std::string::npos);

  user.server.answer("/resolve/", http_response("503 Unavailable"), 5);
  CHECK_ERROR("HTTP 503", user.hub.fetch("o/n:b.gguf"));
  user.server.answer("/api/", http_response("429 Too Many Requests\r\nRetry-After: 86400"));
  CHECK_ERROR("too many requests", user.hub.fetch("o/n:b.gguf"));
  CHECK(user.waits == Seconds{1, 2, 4, 8});
}

TEST_CASE("64 KB of zeros in a download are caught by the Hub's SHA-256" * doctest::skip(lacks_curl())) {
  for (const bool has_listing : {true, false}) {
    User user(has_listing);
    user.server.push({{"m.gguf", model()}});
    user.server.fail("/storage/", zeroed, 3);
    CHECK_ERROR("SHA-256", user.hub.fetch("o/n:m.gguf"));
    CHECK(user.cache.files() == RepositoryFiles{"o/n/lock"});
    CHECK((user.read("o/n:m.gguf") == model()));
  }
}

TEST_CASE("a wrong answer never reaches the cache, though the server gives no hash" * doctest::skip(lacks_curl())) {
  User user(false);
  const std::pair<std::string, std::string> faults[] = {
      {cut(http_response("200 OK", model())), "try again when online"},
      {"", "try again when online"},
      {"HTTP/1.0 200 OK\r\n\r\n" + model().substr(0, 50), "the file is incomplete"},
      {http_response("200 OK", "<html>"), "HTML page"},
      {http_response("404 Not Found"), "the server has no m.gguf in o/n"},
      {http_response("401 Unauthorized"), "set HF_TOKEN"},
      {http_response("302 Found\r\nLocation: file://" + user.cache / "o/n/lock"), "cannot fetch o/n/m.gguf"}};
  for (const auto& fault : faults) {
    user.server.mend();
    user.server.answer("m.gguf", fault.first, 5);
    CHECK_ERROR(fault.second, user.hub.fetch("o/n", "m.gguf"));
    CHECK(user.cache.files() == RepositoryFiles{"o/n/lock"});
  }
}

TEST_CASE("all of a model's files come from one commit, which can be named" * doctest::skip(lacks_curl())) {
  const TinyCheckpoint first;
  TinyCheckpoint second;
  second.tensors.begin()->second.first += 1;
  second.other_files["chat_template.jinja"] = "newer";
  for (const bool has_listing : {true, false}) {
    User user(has_listing);
    const std::string commit = user.server.push(first.files());
    user.server.fail("config.json", [&](const std::string& raw) { return user.server.push(second.files()), raw; });
    CHECK((user.read("o/n") == converted(first, TensorType::kQ8_0).bytes));
    CHECK(user.told == "note: fetched o/n@" + commit);
    user.server.push(second.files(), "refs%2Fpr%2F1");
    CHECK((user.read("o/n@refs/pr/1") == converted(second, TensorType::kQ8_0).bytes));
    CHECK((user.read("o/n@" + commit) == converted(first, TensorType::kQ8_0).bytes));
    CHECK_ERROR("no branch, tag or commit v9", user.hub.fetch("o/n@v9"));
    CHECK(user.listed() == RepositoryFiles{"o/n", "o/n@" + commit, "o/n@refs/pr/1"});
  }
}

TEST_CASE("a checkpoint that cannot convert is refused before its weights are fetched" * doctest::skip(lacks_curl())) {
  const std::string faults[][3] = {{"config.json", R"({"model_type": "mpnet"})", "is mpnet"},
                                   {"tokenizer.json", R"({"model": {"type": "WordPiece"}})", "tokenizer.json"},
                                   {"generation_config.json", R"({"begin_suppress_tokens": [1]})", "bans tokens"},
                                   {"hadamard_packing.json", "{}", "rotated"}};
  for (const auto& fault : faults) {
    User user;
    TinyCheckpoint checkpoint;
    checkpoint.other_files[fault[0]] = fault[1];
    user.server.push(checkpoint.files());
    CHECK_ERROR(fault[2], user.hub.fetch("o/n"));
    CHECK(user.server.count("safetensors") == 0);
    CHECK(user.cache.files() == RepositoryFiles{"o/n/lock"});
  }
}

TEST_CASE("an encoder comes with sentence-transformers' files" * doctest::skip(lacks_curl())) {
  for (const bool has_listing : {true, false}) {
    User user(has_listing);
    TinyCheckpoint checkpoint("bert");
    checkpoint.other_files["sentence_bert_config.json"] = R"({"max_seq_length": 4})";
    user.server.push(checkpoint.files());
    CHECK((user.read("o/n") == converted(checkpoint, TensorType::kQ8_0).bytes));
    CHECK(user.cache.files().size() == 2);
  }
}

TEST_CASE("a GGUF file in the shared cache is used in place, unless it is damaged" * doctest::skip(lacks_curl())) {
  for (const int network : {0, 1, 2}) {
    User user;
    const MockHub::Files files = {{"m-Q4_K_M.gguf", model()}, {"m-Q8_0.gguf", model('b')}};
    user.share(user.server.push(files), files);
    user.server.push(files);  // as for a new README
    const std::string damaged = user.shared.write("models--O--n/blobs/" + sha256_of(model('b')), zeroed(model('b')));
    const RepositoryFiles before = user.shared.files();
    user.hub.offline = network == 1;
    if (network == 2) user.server.answer("/api/", "", 99);
    CHECK(fs::is_symlink(user.hub.fetch("o/n")));
    CHECK((user.read("o/n:Q4_K_M") == model()));
    CHECK(user.server.count("/resolve/") == 0);
    if (network == 0) CHECK((user.read("o/n:Q8_0") == model('b')));
    if (network != 0) CHECK_ERROR("is damaged", user.hub.fetch("o/n:Q8_0"));
    CHECK(remove_cached(user.hub.cache, {"o/n:m-Q4_K_M.gguf"}).at(0).bytes == 0);
    CHECK(user.shared.files() == before);
    CHECK((read_file(damaged) == zeroed(model('b'))));
  }
}

TEST_CASE("a checkpoint in the shared cache is converted, and online gets the files that it lacks" *
          doctest::skip(lacks_curl())) {
  User user;
  TinyCheckpoint partial;
  partial.sharded = true;
  TinyCheckpoint whole = partial;
  whole.other_files["chat_template.jinja"] = "template";
  user.share(user.server.push(whole.files()), partial.files());
  user.hub.offline = true;
  CHECK((user.read("o/n") == converted(partial, TensorType::kQ8_0).bytes));
  CHECK(user.server.count() == 0);
  user.hub.offline = false;
  CHECK((user.read("o/n") == converted(whole, TensorType::kQ8_0).bytes));
  CHECK(user.server.count("/resolve/") == 1);
}

TEST_CASE("the token goes to the endpoint alone, and one that has expired stops no public model" *
          doctest::skip(lacks_curl())) {
  User user;
  user.server.push({{"a.gguf", model()}, {"b.gguf", model()}});
  user.hub.token = "se\"cret";
  CHECK((user.read("o/n:a.gguf") == model()));
  CHECK(user.server.count("Host: localhost") == 1);
  CHECK(user.server.count("Authorization: Bearer se\"cret\r\n") == 2);
  CHECK(user.server.count("cret") == user.server.count("Host: 127.0.0.1"));
  user.server.answer("/resolve/", http_response("401 Unauthorized"));
  CHECK((user.read("o/n:b.gguf") == model()));
  CHECK(user.server.count("cret") == user.server.count("Host: 127.0.0.1") - 1);
  user.hub.token = "secret\nverbose";
  CHECK_ERROR("holds a control character", user.hub.fetch("o/n", "other.gguf"));
}

TEST_CASE("the token of hf auth login and the shared cache are found where huggingface_hub keeps them") {
  const ScratchFolder home;
  home.write(".cache/huggingface/token", "usual\n");
  home.write("xdg/huggingface/token", "xdg");
  home.write("hf/token", "\xEF\xBB\xBFhome\r\n");
  const std::string steps[][4] = {{"HOME", home.path(), "usual", home / ".cache/huggingface/hub"},
                                  {"XDG_CACHE_HOME", home / "xdg", "xdg", home / "xdg/huggingface/hub"},
                                  {"HF_HOME", "~/hf", "home", home / "hf/hub"},
                                  {"HUGGINGFACE_HUB_CACHE", "old", "home", "old"},
                                  {"HF_HUB_CACHE", "new", "home", "new"},
                                  {"HF_TOKEN_PATH", home.write("elsewhere", "path"), "path", "new"},
                                  {"HUGGING_FACE_HUB_TOKEN", "older", "older", "new"},
                                  {"HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", "", "new"},
                                  {"HF_TOKEN", " given ", "given", "new"}};
  std::map<std::string, std::string> saved;
  for (const auto& step : steps) {
    if (const char* value = std::getenv(step[0].c_str())) saved[step[0]] = value;
    unsetenv(step[0].c_str());
  }
  for (const auto& step : steps) {
    setenv(step[0].c_str(), step[1].c_str(), 1);
    const Hub hub = Hub::from_environment();
    CHECK(hub.token == step[2]);
    CHECK(hub.shared_cache == step[3]);
  }
  for (const auto& step : steps) unsetenv(step[0].c_str());
  for (const auto& [name, value] : saved) setenv(name.c_str(), value.c_str(), 1);
}

TEST_CASE("no name from a server leads outside the cache" * doctest::skip(lacks_curl())) {
  User user;
  MockHub::Files files = TinyCheckpoint().files();
  files.erase("model.safetensors");
  files["model.safetensors.index.json"] = R"({"weight_map": {"w": "../../x"}})";
  files["../../m-Q8_0.gguf"] = model();
  user.server.push(files);
  CHECK_ERROR("outside the folder", user.hub.fetch("o/n"));
  CHECK_ERROR("no q8_0 file", user.hub.fetch("o/n:Q8_0"));
  CHECK(user.server.count("..") == 0);
}

TEST_CASE("cached models are listed, and removed by any name that finds them" * doctest::skip(lacks_curl())) {
  User user;
  user.server.push({{"m-Q8_0.gguf", model()},
                    {"q/s-Q2_K-00001-of-00002.gguf", gguf::written_part(0, 2, 2)},
                    {"q/s-Q2_K-00002-of-00002.gguf", gguf::written_part(1, 2, 2)}});
  user.hub.fetch("o/n:Q2_K");
  user.hub.fetch("o/n");
  user.cache.write("o/n/staging/files/big.gguf", "a start");
  const std::string foreign = user.cache.write("my/work/files/notes.gguf", "not fetched");
  const RepositoryFiles all = {"o/n:m-Q8_0.gguf", "o/n:q/s-Q2_K-00001-of-00002.gguf", "o/n:unfinished"};
  CHECK(user.listed() == all);
  CHECK(list_cached(user.hub.cache).at(1).bytes == 2 * gguf::written_part(0, 2, 2).size());
  CHECK_ERROR("not in the cache", remove_cached(user.hub.cache, {"o/n", "my/work:notes.gguf"}));
  CHECK(user.listed() == all);
  CHECK(remove_cached(user.hub.cache, {"O/N:Q2_K", "o/n:unfinished", all[1]}).size() == 2);
  CHECK(user.listed() == RepositoryFiles{all[0]});
  remove_cached(user.hub.cache, {"o/n"});
  CHECK(user.listed().empty());
  CHECK(fs::exists(foreign));
  CHECK((user.read("o/n") == model()));
}

}  // namespace
}  // namespace nf

#endif
