// host/hub/model_name_test.cpp: the parts of a name, and the file that a tag picks.
#include "host/hub/model_name.h"

#include <doctest/doctest.h>

#include "testing/files.h"

namespace nf {
namespace {

TEST_CASE("a model's name may have a revision, and a tag or a file") {
  const ModelName name("hf.co/Owner/Name@refs/pr/1:Q4_K_M");
  CHECK(name.repository == "Owner/Name");
  CHECK(name.revision_step() == "refs%2Fpr%2F1");
  CHECK(name.tag == "q4_k_m");
  CHECK(ModelName("https://huggingface.co/o/n@main:a/B@c.gguf").file == "a/B@c.gguf");
  CHECK(ModelName("o/n:Q8_0", "m.gguf").text() == "o/n:m.gguf");
  CHECK_ERROR("two files", ModelName("o/n:a.gguf", "b.gguf"));
}

TEST_CASE("no part of a model's name leads outside a folder") {
  for (const char* name : {"", "n", "../n", "o/..", "/n", "o/n/x", "o/n?x", "o\\..\\../n", "o/n@", "o/n@../x", "o/n:..",
                           "o/n:a/b", "o/n:Q8_0@main"}) {
    CHECK_ERROR("OWNER/NAME", ModelName(name));
  }
  for (const std::string file : {"../m.gguf", "/m.gguf", "a/../../m.gguf"}) {
    CHECK_ERROR("not a name inside a repository", ModelName("o/n", file));
    CHECK_ERROR("not a name inside a repository", ModelName("o/n:" + file));
  }
}

TEST_CASE("a tag picks the file that llama.cpp picks") {
  std::vector<std::string> files = {"Q6_K/m-Q6_K-00002-of-00002.gguf",
                                    "Q6_K/m-Q6_K-00001-of-00002.gguf",
                                    "imatrix.gguf",
                                    "mmproj-F16.gguf",
                                    "m-BF16.gguf",
                                    "m-Q4_K_M.txt",
                                    "m-UD-Q2_K_XL.gguf",
                                    "m.f16.gguf",
                                    "m-Q8_0.gguf",
                                    "m-Q4_K_M.gguf"};
  CHECK(pick_model(files, "f16") == "m.f16.gguf");
  CHECK(pick_model(files, "q6_k") == "Q6_K/m-Q6_K-00001-of-00002.gguf");
  CHECK(pick_model(files, "ud-q2_k_xl") == "m-UD-Q2_K_XL.gguf");
  CHECK(pick_model(files, "q4_k").empty());
  CHECK(pick_model(files, "") == "m-Q4_K_M.gguf");
  files.pop_back();
  CHECK(pick_model(files, "") == "m-Q8_0.gguf");
  files.pop_back();
  CHECK(pick_model(files, "") == "Q6_K/m-Q6_K-00001-of-00002.gguf");
}

}  // namespace
}  // namespace nf
