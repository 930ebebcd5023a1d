// fuzz/targets.h: one entry point for each parser, shared by libFuzzer and the seeded tests.
#pragma once

#include <string>
#include <vector>

#include "testing/files.h"

namespace nf::fuzz {

using Inputs = std::vector<std::string>;

struct Target {
  const char* name;
  Inputs (*seeds)();  // each of which is accepted
  // Parses the input and uses the result. It refuses by throwing an Error; any other exception is a fault.
  void (*run)(const std::string& input);

  // False for a refusal, whose message must be one line that is safe for a terminal.
  bool accepts(const std::string& input) const;
};

extern const Target kJson, kJinja, kTokenizer, kSafetensors, kBaseFile, kNpy, kReceipt, kSuite, kState, kGguf;
extern const Target kHttp, kOpenAi, kGrammar, kSchema, kReply, kServerResponses;
inline const Target* const kTargets[] = {&kJson,    &kJinja,  &kTokenizer, &kSafetensors,    &kBaseFile, &kNpy,
                                         &kReceipt, &kSuite,  &kState,     &kGguf,           &kHttp,     &kOpenAi,
                                         &kGrammar, &kSchema, &kReply,     &kServerResponses};

// A claim that does not hold is a fault.
void expect(bool holds, const std::string& claim);

// The separator between the parts of an input.
inline constexpr std::string_view kSeparator = "\n====\n";
Inputs parts_of(std::string_view input);

// For the parsers that take a path. Unlike ScratchFolder::write, `put` does not wait for the disk.
const ScratchFolder& scratch();
std::string put(const std::string& name, std::string_view bytes);

}  // namespace nf::fuzz
