// testing/recorder.h: records the steps of seeded models, and plants typical porting bugs in their files.
#pragma once

#include <bit>

#include "gates/inspect/recorder.h"
#include "testing/edited_file.h"

namespace nf {

inline Runner runner_of(const Model& model, Mode mode = Mode::kLossless, uint32_t split = UINT32_MAX) {
  return {model, {.mode = mode, .capacity = 64, .kernels = &best_kernels(detect_cpu())}, split};
}

// Sets each weight of an F32 matrix to change(row, column, weights), from the weights as they were, row by row.
template <class Change>
EditedFile& change_matrix(EditedFile& file, const std::string& name, Change change) {
  const EditedFile::Tensor& tensor = file.tensors.at(name);
  std::vector<float> weights(tensor.data.size() / 4);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = std::bit_cast<float>(load_le<uint32_t>(&tensor.data[4 * i]));
  const auto columns = static_cast<size_t>(tensor.shape[0]);
  for (size_t i = 0; i < weights.size(); ++i) file.set_float(name, i, change(i / columns, i % columns, weights));
  return file;
}

}  // namespace nf
