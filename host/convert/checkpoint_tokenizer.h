// host/convert/checkpoint_tokenizer.h: a checkpoint's tokenizer files, as GGUF keys.
#pragma once

#include <map>

#include "host/convert/checkpoint_config.h"
#include "host/convert/checkpoint_vocabulary.h"

namespace nf {

struct CheckpointTokenizer {
  CheckpointVocabulary vocabulary;
  std::map<std::string, uint32_t> special_ids{};  // by GGUF's names for their roles: "bos", "eos" and so on
  bool adds_bos = false;
  bool adds_eos = false;
  std::map<std::string, bool> flags{};                  // any others, by what follows "tokenizer.ggml."
  std::string character_map{};                          // Unigram's
  std::vector<uint32_t> suppressed{};                   // ids that are never generated
  std::map<std::string, std::string> chat_templates{};  // by name; the usual one is "default"

  void put_keys(gguf::Writer& writer) const;
};

// `rows` is the embedding's.
CheckpointTokenizer read_checkpoint_tokenizer(const std::string& folder, const CheckpointConfig& config, uint32_t rows);

}  // namespace nf
