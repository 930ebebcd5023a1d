// testing/reference_file.h: a model file's keys and tensors in double, and the layers that are made of one tensor.
#pragma once

#include <map>
#include <string>

#include "gguf/keys.h"
#include "testing/reference_algebra.h"

namespace nf::reference {

// The base of each reference graph.
class ModelFile {
 public:
  ModelFile(const ModelFile&) = delete;
  ModelFile& operator=(const ModelFile&) = delete;

 protected:
  explicit ModelFile(const gguf::File& file);
  ~ModelFile() = default;

  // These two take a tensor's whole name, and the later ones leave out ".weight" and ".bias".
  bool has(const std::string& name) const { return tensors_.contains(name); }
  Vector vector(const std::string& name) const { return row_of(tensors_.at(name), 0); }
  double number(Text key, double fallback);

  // `index` picks one matrix from a stack of them.
  Activations biased(const std::string& name, Activations x, size_t index = 0) const;
  Activations linear(const std::string& name, const Activations& x, size_t index = 0) const;
  // Of each stretch as long as the weights: the whole vector, or each head.
  Activations normalised(Activations x, const Vector& weights, double epsilon) const;
  Activations norm(const std::string& name, Activations x) const;

  std::string family_;
  gguf::Keys keys_;
  std::map<std::string, gguf::Tensor> tensors_;
  bool layer_norms_ = family_ == "gpt2" || family_ == "cosmos" || family_.ends_with("bert");
  double epsilon_ = number(layer_norms_ ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon", 0);
};

}  // namespace nf::reference
