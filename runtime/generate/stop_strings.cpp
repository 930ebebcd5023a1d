// runtime/generate/stop_strings.cpp: tracks the longest prefix of a stop string that the text ends with.
#include "runtime/generate/stop_strings.h"

#include "fixedpoint/basics.h"

namespace nf {
namespace {

// Whether `text` and then `last` end with `suffix`, which is not empty.
bool ends_with(Text text, char last, Text suffix) {
  return suffix.back() == last && text.ends_with(suffix.first(suffix.size() - 1));
}

}  // namespace

Status StopStrings::check() const {
  for (const char* stop : stops_) {
    if (stop == nullptr || stop[0] == '\0') return {Code::kBadArgument, "a stop string is empty"};
    if ((stop[0] & 0xC0) == 0x80)
      return {Code::kBadArgument, "the stop string \"{name}\" starts inside a character", stop};
  }
  return {};
}

bool StopStrings::any_contains(Text text) const {
  for (const Text stop : stops_) {
    if (stop.contains(text)) return true;
  }
  return false;
}

size_t StopStrings::advance(Text part, bool may_end) {
  size_t seen = matched_.size();
  for (const char byte : part) {
    ++seen;
    Text longest;
    size_t completed = 0;
    for (const Text stop : stops_) {
      if (may_end && ends_with(matched_, byte, stop)) completed = max(completed, stop.size());
      for (size_t size = min(stop.size(), matched_.size() + 1); size > longest.size(); --size) {
        if (ends_with(matched_, byte, stop.first(size))) {
          longest = stop.first(size);
          break;
        }
      }
    }
    found_ = completed != 0;
    matched_ = found_ ? Text{} : longest;
    if (found_) return seen - completed;
  }
  return seen - matched_.size();
}

}  // namespace nf
