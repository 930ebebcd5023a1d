// fixedpoint/name_list.h: names with commas between them, such as the parts that a build keeps.
#pragma once

#include "fixedpoint/span.h"

namespace nf {

constexpr Text first_name(Text list) {
  size_t size = 0;
  while (size < list.size() && list[size] != ',') ++size;
  return list.first(size);
}

// Whether `test` holds for any name of the list.
template <class Test>
constexpr bool any_name(Text list, Test test) {
  for (size_t at = 0; at < list.size(); at += first_name(list.from(at)).size() + 1) {
    if (test(first_name(list.from(at)))) return true;
  }
  return false;
}

constexpr bool lists(Text list, Text name) {
  return any_name(list, [name](Text listed) { return listed == name; });
}

}  // namespace nf
