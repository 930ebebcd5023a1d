// runtime/stop_strings.h: passes a stream of text on until it holds a stop string.
#pragma once

#include "fixedpoint/status.h"

namespace nf {

// However the stream is cut into parts, it ends before the stop string that is completed first, or the longest of
// several. What is held back is always the start of a stop string, so it needs no buffer.
class StopStrings {
 public:
  StopStrings() = default;
  explicit StopStrings(Span<const char* const> stops) : stops_(stops) {}

  // Each must be text that starts with a character.
  Status check() const;

  // Calls emit(Text), never with an empty text, for what can no longer be part of a stop string.
  template <class Emit>
  void push(Text part, Emit&& emit) {
    if (found_) return;
    const Text held = held_;
    const size_t released = advance(part);
    if (released != 0 && !held.empty()) emit(released < held.size() ? held.first(released) : held);
    if (released > held.size()) emit(part.first(released - held.size()));
  }

  bool found() const { return found_; }
  // To be passed on if the stream ends here.
  Text held() const { return held_; }

 private:
  // Returns how many bytes to release, of the held text and then the part.
  size_t advance(Text part);

  Span<const char* const> stops_;
  Text held_;
  bool found_ = false;
};

}  // namespace nf
