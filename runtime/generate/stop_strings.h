// runtime/generate/stop_strings.h: looks for stop strings in a stream of text.
#pragma once

#include "fixedpoint/status.h"

namespace nf {

// The text ends before the stop string that is completed first, or the longest of those completed together. How the
// text is split into parts does not matter.
class StopStrings {
 public:
  StopStrings() = default;
  explicit StopStrings(Span<const char* const> stops) : stops_(stops) {}

  // Refuses a stop string that is empty or starts inside a UTF-8 character.
  Status check() const;
  bool any_contains(Text text) const;

  // Returns how many more bytes are safe to deliver, because they can no longer be part of a stop string.
  size_t scan(Text part) { return found_ ? 0 : advance(part, true); }
  // The same for text held back by an earlier call, in which a stop string may start but not end.
  size_t rescan(Text part) { return advance(part, false); }
  bool found() const { return found_; }

 private:
  size_t advance(Text part, bool may_end);

  Span<const char* const> stops_;
  Text matched_;  // the longest prefix of a stop string that the text ends with
  bool found_ = false;
};

}  // namespace nf
