// gates/peer/peer_logits.cpp: checks the files' sizes, and turns floats and codes into Q20.
#include "gates/peer/peer_logits.h"

#include <algorithm>

#include "host/hashing.h"

namespace nf {
namespace {

// A base file, taken to be little-endian, has this magic; the chunk size, vocabulary and chunk count; the tokens; and
// for each scored row a scale, a floor and an even number of 16-bit codes, where log p = floor + scale * code.
constexpr std::string_view kBaseMagic = "_logits_";
constexpr size_t kBaseHeaderBytes = 20;
constexpr size_t kCodesAt = 8;

}  // namespace

PeerLogits::PeerLogits(const std::string& path) : name_(printable(path)), file_(path) {
  if (view(bytes()).starts_with(kBaseMagic)) {
    open_base_file();
  } else if (view(bytes()).starts_with(kNpyMagic)) {
    open_npy_file();
  } else {
    throw Error(name_ + " is neither a .npy file nor a base file of llama-perplexity");
  }
  if (rows() == 0 || width() == 0) throw Error(name_ + " holds no logits");
}

void PeerLogits::open_npy_file() {
  matrix_ = read_npy(bytes(), name_);
  if (matrix_.type[0] != '<' || (!matrix_.is_float() && matrix_.type != "<i4")) {
    throw Error(name_ + " holds \"" + matrix_.type + "\", not little-endian float16, float32, float64 or int32");
  }
  if (matrix_.fortran_order) throw Error(name_ + " is in Fortran order: save numpy.ascontiguousarray of it");
  Shape& shape = matrix_.shape;
  while (shape.size() > 2 && shape[0] == 1) shape.erase(shape.begin());
  if (shape.size() != 2) throw Error(name_ + " has the shape " + shape_text(shape) + ", not (tokens, vocabulary)");
}

void PeerLogits::open_base_file() {
  const std::string cut_short = name_ + " is cut short or damaged: did llama-perplexity finish?";
  const auto word = [this](size_t index) { return load_le<uint32_t>(&bytes()[kBaseMagic.size() + 4 * index]); };
  if (bytes().size() < kBaseHeaderBytes) throw Error(cut_short);
  chunk_ = word(0);
  const uint64_t count = uint64_t{chunk_} * word(2);
  if (chunk_ < 3 || count > (bytes().size() - kBaseHeaderBytes) / 4) throw Error(cut_short);
  for (size_t i = 0; i < count; ++i) tokens_.push_back(static_cast<Token>(word(3 + i)));

  matrix_.shape = {uint64_t{chunk_ - 1 - chunk_ / 2} * word(2), word(1)};
  matrix_.values = bytes().from(kBaseHeaderBytes + 4 * tokens_.size());
  const uint64_t record = kCodesAt + 4 * divide_up<uint64_t>(width(), 2);
  if (multiply_unsigned(rows(), record) != Wide{matrix_.values.size(), 0}) throw Error(cut_short);
}

int64_t PeerLogits::fixed(FloatFormat format, uint64_t bits, int fraction_bits, uint64_t row) const {
  constexpr int kIntegerBits = 31 - kLogitFractionBits;
  const Dyadic value = format.decode(bits);
  if (format.is_finite(bits) && (value.mantissa == 0 || value.integer_bits() <= kIntegerBits)) {
    return value.to_fixed(fraction_bits);
  }
  throw Error(name_ + ": row " + std::to_string(row) + " holds " +
              (format.is_finite(bits) ? to_digits(value, 6).c_str() + std::string(", and a logit must be within ±2048")
                                      : "a NaN or an infinity"));
}

void PeerLogits::read_base_row(Bytes record, uint64_t row, const Distribution& oracle, Span<int32_t> logits) const {
  constexpr int kBits = Distribution::kLogProbabilityBits;
  constexpr int64_t kOne = int64_t{1} << kBits;
  const int64_t scale = fixed(kFloat32, load_le<uint32_t>(record.data()), kBits, row);
  const int64_t floor = fixed(kFloat32, load_le<uint32_t>(&record[4]), kBits, row);
  if (scale < 0 || scale > 17 * kOne / UINT16_MAX || floor > 0 || floor < -64 * kOne) {
    throw Error(name_ + " is damaged at row " + std::to_string(row));
  }
  const bool clipped = scale * UINT16_MAX > 16 * kOne - kOne / 1024;
  for (size_t i = 0; i < logits.size(); ++i) {
    const auto code = load_le<uint16_t>(&record[kCodesAt + 2 * i]);
    int64_t value = floor + scale * code;
    if (code == 0 && clipped) value = std::clamp(oracle.log_probability(static_cast<Token>(i)), -2048 * kOne, floor);
    logits[i] = static_cast<int32_t>(round_shift(value, kBits - kLogitFractionBits));
  }
}

Digest PeerLogits::hash() const {
  Sha256 hash = fast_sha256();
  for (Bytes rest = bytes(); !rest.empty();) {
    const Bytes part = rest.first(min<size_t>(rest.size(), 1 << 24));
    hash.add(part);
    file_.release(part);
    rest = rest.from(part.size());
  }
  return hash.finish();
}

void PeerLogits::read(uint64_t position, const Distribution& oracle, Span<int32_t> logits) const {
  const uint32_t first = chunk_ / 2;
  const uint64_t row = chunk_ == 0 ? position : position / chunk_ * (chunk_ - 1 - first) + position % chunk_ - first;
  const auto size = static_cast<size_t>(matrix_.values.size() / rows());
  const Bytes record = matrix_.values.slice(static_cast<size_t>(row) * size, size);
  const auto from_floats = [&](FloatFormat format, auto word) {
    for (size_t i = 0; i < logits.size(); ++i) {
      const auto bits = load_le<decltype(word)>(&record[i * sizeof word]);
      logits[i] = static_cast<int32_t>(min<int64_t>(fixed(format, bits, kLogitFractionBits, row), INT32_MAX));
    }
  };
  if (chunk_ != 0) {
    read_base_row(record, row, oracle, logits);
  } else if (matrix_.type == "<f2") {
    from_floats(kFloat16, uint16_t{});
  } else if (matrix_.type == "<f4") {
    from_floats(kFloat32, uint32_t{});
  } else if (matrix_.type == "<f8") {
    from_floats(kFloat64, uint64_t{});
  } else {
    for (size_t i = 0; i < logits.size(); ++i) logits[i] = static_cast<int32_t>(load_le<uint32_t>(&record[4 * i]));
  }
  file_.release(record);
}

}  // namespace nf
