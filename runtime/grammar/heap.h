// runtime/grammar/heap.h: a bounded list that also serves as a max-heap, and a sort with no recursion.
#pragma once

#include "fixedpoint/span.h"

namespace nf::grammar {

// Puts `value` in the heap, in place of the entry at `hole`.
template <class T>
void sift_down(Span<T> heap, size_t hole, T value) {
  for (size_t child = 2 * hole + 1; child < heap.size(); hole = child, child = 2 * hole + 1) {
    if (child + 1 < heap.size() && heap[child] < heap[child + 1]) ++child;
    if (!(value < heap[child])) break;
    heap[hole] = heap[child];
  }
  heap[hole] = value;
}

// Moves the heap's largest entry to its end, and leaves a heap before that.
template <class T>
void move_top_back(Span<T> heap) {
  const T top = heap[0];
  if (heap.size() > 1) sift_down(heap.first(heap.size() - 1), 0, heap.back());
  heap.back() = top;
}

template <class T>
void heap_sort(Span<T> values) {
  for (size_t i = values.size() / 2; i-- != 0;) sift_down(values, i, values[i]);
  for (size_t size = values.size(); size > 1; --size) move_top_back(values.first(size));
}

template <class T>
struct List {
  Span<T> room;
  size_t size = 0;

  Span<T> values() const { return room.first(size); }
  // These two return false if it is full.
  bool append(T value) {
    if (size == room.size()) return false;
    room[size++] = value;
    return true;
  }
  bool push(T value) {
    if (size == room.size()) return false;
    size_t hole = size++;
    for (; hole != 0 && room[(hole - 1) / 2] < value; hole = (hole - 1) / 2) room[hole] = room[(hole - 1) / 2];
    room[hole] = value;
    return true;
  }
  T pop() {
    move_top_back(values());
    return room[--size];
  }
};

}  // namespace nf::grammar
