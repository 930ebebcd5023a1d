// host/seeded_file.cpp: checks a recipe, and streams its model to a file.
#include "host/seeded_file.h"

#include <utility>
#include <vector>

#include "host/os/deferred_failure.h"
#include "host/os/files.h"
#include "host/os/progress.h"
#include "runtime/handles.h"

namespace nf {
namespace {

// Refuses, before the weights are drawn, a shape that would not load.
void check_runs(const Recipe& recipe) {
  gguf::Writer measured;
  put_seeded_keys(measured, recipe);
  std::vector<uint8_t> metadata(static_cast<size_t>(measured.size()));
  gguf::Writer writer(measured, metadata);
  put_seeded_keys(writer, recipe);
  gguf::File file;
  check(file.open(metadata));
  Config config;
  check(config.read(file, recipe.vocabulary));
  if (config.layer.rope_size == 0 && !recipe.rope_scaling.empty())
    throw Error("this architecture has no rotation to scale");
}

class SeededOutput {
 public:
  SeededOutput(const std::string& path, uint64_t size) : file_(path), size_(size) {}

  void write(const Recipe& recipe) {
    check(write_seeded(
        recipe, gguf::Sink{[](void* self, Bytes bytes) { static_cast<SeededOutput*>(self)->take(bytes); }, this}));
    failure_.rethrow();
    file_.commit();
  }

 private:
  void take(Bytes bytes) {
    failure_.attempt([&] {
      file_.write(bytes);
      const uint64_t before = std::exchange(written_, written_ + bytes.size());
      if (before >> 20 != written_ >> 20) progress_.update(written_, size_);
    });
  }

  OutputFile file_;
  uint64_t size_;
  uint64_t written_ = 0;
  ProgressLine progress_{"seeding"};
  DeferredFailure failure_;
};

}  // namespace

uint64_t write_seeded_file(const Recipe& recipe, const std::string& path) {
  check_runs(recipe);
  const uint64_t size = seeded_size(recipe);
  SeededOutput(path, size).write(recipe);
  return size;
}

}  // namespace nf
