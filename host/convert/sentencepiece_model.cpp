// host/convert/sentencepiece_model.cpp: walks the protocol buffer, by the field numbers of sentencepiece_model.proto.
#include "host/convert/sentencepiece_model.h"

#include "fixedpoint/basics.h"
#include "host/os/files.h"

namespace nf {
namespace {

// The fields of one message, in turn.
class Fields {
 public:
  Fields(std::string_view message, const std::string& path) : rest_(message), path_(path) {}

  bool next() {
    if (rest_.empty()) return false;
    const uint64_t tag = varint();
    number_ = tag >> 3;
    value_ = 0;
    bytes_ = {};
    switch (tag & 7) {
      case 0:
        value_ = varint();
        break;
      case 1:
        take(8);
        break;
      case 2:
        bytes_ = take(varint());
        break;
      case 5:
        value_ = load_le<uint32_t>(bytes_of(take(4)).data());
        break;
      default:
        fail();
    }
    return true;
  }

  uint64_t number() const { return number_; }
  uint64_t value() const { return value_; }
  std::string_view bytes() const { return bytes_; }
  Fields nested() const { return {bytes_, path_}; }
  [[noreturn]] void fail() const { throw Error(printable(path_) + " is cut off, or is not a SentencePiece model"); }

 private:
  std::string_view take(uint64_t size) {
    if (size > rest_.size()) fail();
    const std::string_view taken = rest_.substr(0, static_cast<size_t>(size));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  uint64_t varint() {
    uint64_t result = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      result |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return result;
    }
    fail();
  }

  std::string_view rest_;
  const std::string& path_;
  uint64_t number_ = 0;
  uint64_t value_ = 0;
  std::string_view bytes_;
};

enum ModelField : uint8_t { kPieces = 1, kTrainer = 2, kNormaliser = 3 };
enum PieceField : uint8_t { kText = 1, kScore = 2, kType = 3 };
enum TrainerField : uint8_t { kModelType = 3, kSpaceAsSuffix = 24 };
enum NormaliserField : uint8_t { kCharacterMap = 2, kDummyPrefix = 3, kRemoveExtraSpaces = 4, kEscapeSpaces = 5 };
constexpr uint64_t kBpe = 2;

Piece read_piece(Fields field) {
  Piece piece;
  while (field.next()) {
    if (field.number() == kText) piece.text = field.bytes();
    if (field.number() == kScore) piece.score = static_cast<uint32_t>(field.value());
    if (field.number() != kType) continue;
    if (field.value() < Piece::kNormal || field.value() > Piece::kByte) field.fail();
    piece.type = static_cast<Piece::Type>(field.value());
  }
  return piece;
}

}  // namespace

SentencePieceModel::SentencePieceModel(const std::string& path) {
  const std::string bytes = read_file(path, size_t{1} << 26);
  bool removes_extra_spaces = true;
  Fields model(bytes, path);
  while (model.next()) {
    if (model.number() == kPieces) pieces.push_back(read_piece(model.nested()));
    for (Fields field = model.nested(); model.number() == kTrainer && field.next();) {
      if (field.number() == kModelType) is_bpe = field.value() == kBpe;
      if (field.number() == kSpaceAsSuffix && field.value() != 0) rewrites_text = true;
    }
    for (Fields field = model.nested(); model.number() == kNormaliser && field.next();) {
      if (field.number() == kDummyPrefix) adds_space_prefix = field.value() != 0;
      if (field.number() == kRemoveExtraSpaces) removes_extra_spaces = field.value() != 0;
      if (field.number() == kCharacterMap && !field.bytes().empty()) rewrites_text = true;
      if (field.number() == kEscapeSpaces && field.value() == 0) rewrites_text = true;
    }
  }
  if (pieces.empty()) model.fail();
  rewrites_text = rewrites_text || removes_extra_spaces;
}

}  // namespace nf
