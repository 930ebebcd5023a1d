// host/convert/checkpoint_config.h: a checkpoint's config.json, as sizes and GGUF keys.
#pragma once

#include <vector>

#include "gguf/writer.h"
#include "host/convert/checkpoint_families.h"
#include "host/json/json.h"
#include "runtime/model/architecture.h"

namespace nf {

class CheckpointConfig {
 public:
  // Refuses, with the key and the reason, anything that would change the result and that GGUF cannot say.
  explicit CheckpointConfig(const std::string& path);

  const Family& family() const { return *family_; }
  const Architecture& architecture() const { return *architecture_; }
  bool is_encoder() const { return !family_->ranking_head.empty(); }
  uint32_t layers() const { return layers_; }
  // The multi-token prediction (NextN) layers after those, which are not converted.
  uint32_t extra_layers() const { return extra_layers_; }
  uint64_t length_of(Side side) const;  // 0 for one that the model lacks
  bool has(Where where, uint32_t layer) const;
  // Whether transformers gives this module a bias, where its rule leaves that open.
  bool has_bias(const ModuleRule& rule) const;
  // The setting that transformers gives the language model, which may be the family's default.
  Json operator[](std::string_view key) const;

  void put_keys(gguf::Writer& writer) const;
  // The F32 bits of the tensor rope_freqs, if the model needs one.
  std::vector<uint32_t> rope_freq_factors() const;

 private:
  bool wraps_text_model() const { return document_.root()["model_type"].string() == "gemma3"; }
  void check_graph() const;
  uint32_t window_period() const;
  uint32_t unapplied_window() const;
  void put_window(gguf::Writer& writer) const;

  // In checkpoint_config_known.cpp.
  void refuse_unknown_settings() const;

  // In checkpoint_rope.cpp.
  void check_rope_keys() const;
  Json rope(std::string_view layer_type = "full_attention") const;
  Dyadic rope_base() const;
  uint32_t original_context() const;
  uint32_t scaled_context() const;
  void put_rope(gguf::Writer& writer) const;
  void put_mla_yarn(gguf::Writer& writer) const;

  // In checkpoint_experts.cpp.
  void read_experts();
  void put_experts(gguf::Writer& writer) const;
  void put_routing(gguf::Writer& writer) const;
  void put_groups(gguf::Writer& writer) const;

  // In checkpoint_latent.cpp.
  void read_mla();
  void put_mla(gguf::Writer& writer) const;

  gguf::Name key(Text name) const { return {family_->architecture, name}; }
  // Refuses a boolean that is not `usual`. An absent one is usual, and a null is false, as in Python.
  static void require_switch(const Json& value, bool usual);
  static uint32_t size_in(const Json& value);
  static Dyadic positive_in(const Json& value);

  JsonDocument document_;
  const Family* family_;
  const Architecture* architecture_ = nullptr;
  JsonDocument defaults_;
  uint32_t layers_;
  uint32_t width_;
  uint32_t hidden_;
  uint32_t heads_;
  uint32_t kv_heads_;
  uint32_t head_size_;
  uint32_t rope_size_;
  uint32_t value_size_;
  uint32_t context_;
  uint32_t extra_layers_ = 0;
  uint32_t kv_rank_ = 0;
  uint32_t query_rank_ = 0;
  uint32_t experts_ = 0;
  uint32_t experts_used_ = 0;
  uint32_t expert_hidden_ = 0;
  uint32_t shared_experts_ = 0;
  uint32_t dense_layers_ = 0;  // the leading ones, in a model with experts
};

}  // namespace nf
