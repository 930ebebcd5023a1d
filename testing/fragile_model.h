// testing/fragile_model.h: a model in which certain tokens cause a range error.
#pragma once

#include "testing/edited_file.h"

namespace nf {

// Tokens that overflow in the fragile model, each at its own step. Random tokens are drawn below them.
inline constexpr Token kOrdinaryTokens = 300;
inline constexpr Token kFailsInEmbedding = 300, kFailsInLayer0 = 301, kFailsInLayer1 = 302, kFailsInHead = 303;

// Each of the last three has one huge channel, which nothing else writes to and one norm or head row magnifies.
inline FileBytes fragile_model(Text architecture = "llama") {
  constexpr uint32_t kWidth = Recipe{}.width;
  EditedFile file(Recipe{
      .architecture = architecture, .layers = 3, .types = kOnlyF32, .outliers = Outliers::kNone, .tied_head = false});
  for (uint32_t channel = 1; channel <= 3; ++channel) {
    for (size_t token = 0; token < Recipe{}.vocabulary; ++token)
      file.set_float("token_embd.weight", token * kWidth + channel, 0);
    for (const std::string block : {"blk.0.", "blk.1.", "blk.2."}) {
      for (const std::string name :
           {"attn_output.weight", "shortconv.out_proj.weight", "ssm_out.weight", "ffn_down.weight"}) {
        if (!file.tensors.contains(block + name)) continue;
        const auto columns = static_cast<size_t>(file.tensors[block + name].shape[0]);
        for (size_t i = 0; i < columns; ++i) file.set_float(block + name, channel * columns + i, 0);
      }
    }
    file.set_float("token_embd.weight", (kOrdinaryTokens + channel) * kWidth + channel, 1000);
  }
  file.set_float("token_embd.weight", kFailsInEmbedding * kWidth, 0x1p22F);
  const bool renamed = !file.tensors.contains("blk.1.ffn_norm.weight");
  file.set_float("blk.0.attn_norm.weight", 1, 1e6F);
  file.set_float(renamed ? "blk.1.post_attention_norm.weight" : "blk.1.ffn_norm.weight", 2, 1e6F);
  return file.set_float("output.weight", 77 * kWidth + 3, 1e4F).bytes();
}

}  // namespace nf
