// runtime/generate/stop_strings.h: looks for stop strings in a stream of text.
#pragma once

#include "fixedpoint/status.h"

namespace nf {

// However the stream is cut into parts, it ends before the stop string that is completed first, or the longest of
// several.
class StopStrings {
 public:
  StopStrings() = default;
  explicit StopStrings(Span<const char* const> stops) : stops_(stops) {}

  // Each must be text that starts with a character.
  Status check() const;
  bool any_contains(Text text) const;

  // Returns how many more bytes of the stream are now sure to come before any stop string.
  size_t scan(Text part) { return found_ ? 0 : advance(part, true); }
  // The same for text that an earlier generation has passed, in which a stop string may start but not end.
  size_t rescan(Text part) { return advance(part, false); }
  bool found() const { return found_; }

 private:
  size_t advance(Text part, bool may_end);

  Span<const char* const> stops_;
  Text matched_;  // the longest start of a stop string that the stream ends with
  bool found_ = false;
};

}  // namespace nf
