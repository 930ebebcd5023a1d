// gates/peer/peer_logits.h: another engine's logits, read in place from a .npy file or llama-perplexity's base
// file.
#pragma once

#include <vector>

#include "fixedpoint/sha256.h"
#include "gates/accuracy/npy.h"
#include "gates/accuracy/row_statistics.h"
#include "host/os/mapped_file.h"

namespace nf {

class PeerLogits {
 public:
  // The kind of file is told by its first bytes.
  explicit PeerLogits(const std::string& path);

  Digest hash() const;
  uint64_t rows() const { return matrix_.shape[0]; }
  uint64_t width() const { return matrix_.shape[1]; }
  // A base file holds its text, and was cut into chunks of this many tokens. For a .npy file, 0 and nothing.
  uint32_t chunk() const { return chunk_; }
  const std::vector<Token>& tokens() const { return tokens_; }

  // The row at a scored position of the text, in Q20. A value that is not finite, or does not fit, is an Error.
  //
  // A base file knows only a ceiling for the tokens that are more than 16 below the top. Each of those takes the
  // oracle's log-probability, or the ceiling if that is lower, so the peer is blamed only for what the file proves.
  void read(uint64_t position, const Distribution& oracle, Span<int32_t> logits) const;

 private:
  Bytes bytes() const { return file_.bytes(); }
  void open_npy_file();
  void open_base_file();
  int64_t fixed(FloatFormat format, uint64_t bits, int fraction_bits, uint64_t row) const;
  void read_base_row(Bytes record, uint64_t row, const Distribution& oracle, Span<int32_t> logits) const;

  std::string name_;
  MappedFile file_;
  NpyArray matrix_;
  uint32_t chunk_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace nf
