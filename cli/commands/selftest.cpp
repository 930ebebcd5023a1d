// cli/commands/selftest.cpp: nofloat selftest.
#include "runtime/selftest/selftest.h"

#include "cli/commands.h"
#include "cli/terminal.h"
#include "host/os/files.h"
#include "host/settings/configured_model.h"

namespace nf::cli {
namespace {

constexpr Flag kCanary{"", "--canary", "", "flip one bit of each model, to show that the test can fail"};
constexpr Flag kRenew{"", "--renew", "FILE",
                      "for developers: write runtime/selftest/selftest_digests.h, with any new case"};

using Results = std::vector<nf_selftest_case>;

void renew(const std::string& path, const Results& results) {
  std::string text =
      "// runtime/selftest/selftest_digests.h: each case's seed and digest. `nofloat selftest --renew` adds new "
      "cases.\n"
      "#pragma once\n\n#include \"runtime/selftest/selftest.h\"\n\nnamespace nf {\n\n"
      "// clang-format off\ninline constexpr PinnedCase kPinnedCases[] = {\n";
  for (size_t i = 0; i < results.size(); ++i) {
    const nf_selftest_case& result = results[i];
    const PinnedCase pinned = pinned_case(result.name);
    const std::string name = result.name;
    if (pinned.digest != 0 && result.passed == 0)
      throw Error("the digest of the " + name + " case is frozen and has changed, so nothing was written");
    if (i == 0 || name != results[i - 1].name) {
      text += "    {\"" + name + "\", " + std::to_string(pinned.seed) + ", 0x" + to_hex({result.digest, 8}) + "},\n";
    } else if (to_hex(result.digest) != to_hex(results[i - 1].digest)) {
      throw Error("the kernels disagree on the " + name + " case, so nothing was written");
    }
  }
  text += "};\n// clang-format on\n\n}  // namespace nf\n";
  OutputFile file(path);
  file.write({reinterpret_cast<const uint8_t*>(text.data()), text.size()});
  file.commit();
}

int run_selftest(const Arguments& arguments) {
  if (arguments.has(kCanary) && arguments.has(kRenew)) throw Error("--renew cannot go with --canary");
  Results results;
  std::vector<uint8_t> arena(NF_SELFTEST_BYTES);
  const nf_selftest_options options{
      arguments.has(kCanary) ? uint32_t{NF_CANARY} : 0, nullptr,
      [](void* list, const nf_selftest_case* result) { static_cast<Results*>(list)->push_back(*result); }, &results};
  nf_error error{};
  const nf_code code = nf_selftest(&options, arena.data(), arena.size(), &error);
  if (arguments.has(kRenew)) {
    if (code != NF_OK && code != NF_MISMATCH) throw Error(error.message);
    renew(arguments.required(kRenew), results);
    return kDone;
  }

  const char* verdict = code == NF_OK ? "pass" : "fail";
  JsonWriter json;
  json.begin_object().member("verdict", verdict).member("reason", error.message);
  json.member("arithmetic_version", nf_arithmetic_version()).key("cases").begin_array();
  std::string lines;
  for (const nf_selftest_case& result : results) {
    json.begin_object().member("name", result.name).member("kernel", result.kernel);
    json.member("digest", to_hex(result.digest)).member("passed", result.passed != 0).end_object();
    lines += padded(result.name, 8) + padded(result.kernel, 13) + to_hex(result.digest);
    lines += result.passed != 0 ? "\n" : styled(" wrong", Style::kRed) + "\n";
  }
  lines += code == NF_OK ? styled(verdict, Style::kGreen) : styled(verdict, Style::kRed) + ": " + error.message;
  arguments.has(kJson) ? print(json.end_array().end_object()) : print(lines + "\n");
  return code == NF_OK ? kDone : kNotPassed;
}

}  // namespace

Command selftest_command() {
  return {"selftest",
          "Check this build against committed digests, with no model file",
          "[flags]",
          {{"Options", {kCanary, kRenew, kJson}}},
          {"nofloat selftest", "nofloat selftest --json"},
          run_selftest};
}

}  // namespace nf::cli
