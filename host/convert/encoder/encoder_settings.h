// host/convert/encoder/encoder_settings.h: what an encoder's checkpoint is for, by sentence-transformers' files.
#pragma once

#include "host/convert/checkpoint_config.h"
#include "runtime/model/config.h"

namespace nf {

// The files that sentence-transformers adds, where they exist. The pooling module's is named in the first.
inline constexpr const char* kSentenceFiles[] = {"modules.json", "config_sentence_transformers.json",
                                                 "sentence_bert_config.json", "sentence_roberta_config.json",
                                                 "sentence_xlm-roberta_config.json"};

// The pooling module's configuration, as a path inside the folder; or empty. Refuses a module that GGUF cannot express.
std::string pooling_file(const std::string& folder);

struct EncoderSettings {
  // Refuses, by its name, a setting that would change the result and that GGUF cannot say.
  EncoderSettings(const std::string& folder, const CheckpointConfig& config);

  bool ranks() const { return pooling == Pooling::kRank; }
  void put_keys(gguf::Writer& writer) const;

  Pooling pooling = Pooling::kNone;
  bool has_classifier = false;  // which a pooling module takes the place of
  bool lowercases = false;      // whatever the tokenizer does
  uint32_t first_position = 0;  // the first row of the position embedding that is used
  uint32_t max_tokens = 0;
  uint32_t token_types = 0;
  std::string label;  // of a reranker's one score
};

}  // namespace nf
