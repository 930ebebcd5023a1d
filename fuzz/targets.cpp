// fuzz/targets.cpp: what every target shares.
#include "fuzz/targets.h"

#include <fstream>

#include "host/text/utf8.h"

namespace nf::fuzz {

bool Target::accepts(const std::string& input) const {
  try {
    run(input);
    return true;
  } catch (const Error& error) {
    for (std::string_view rest = error.what(); !rest.empty();) {
      const size_t length = valid_character_length(rest);
      if (length == 0 || is_control(rest)) expect(false, "this message is printable: " + printable(error.what()));
      rest.remove_prefix(length);
    }
    return false;
  }
}

void expect(bool holds, const std::string& claim) {
  if (!holds) throw std::logic_error("it is untrue that " + claim);
}

Inputs parts_of(std::string_view input) {
  Inputs parts;
  for (size_t end = 0; (end = input.find(kSeparator)) != std::string_view::npos;) {
    parts.emplace_back(input.substr(0, end));
    input.remove_prefix(end + kSeparator.size());
  }
  parts.emplace_back(input);
  return parts;
}

const ScratchFolder& scratch() {
  static const ScratchFolder folder;
  return folder;
}

std::string put(const std::string& name, std::string_view bytes) {
  std::string path = scratch() / name;
  std::filesystem::remove(path);  // some file systems flush a file that is overwritten
  expect(static_cast<bool>(std::ofstream(path, std::ios::binary) << bytes << std::flush), "the input was written");
  return path;
}

}  // namespace nf::fuzz
