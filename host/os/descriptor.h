// host/os/descriptor.h: an open file's descriptor, closed when it goes out of scope.
#pragma once

#include <unistd.h>

namespace nf {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  // Negative if opening failed.
  int get() const { return number_; }

 private:
  int number_;
};

}  // namespace nf
