// gguf/reader.cpp: parses and checks the container.
#include "gguf/reader.h"

#include "gguf/blocks/scaled.h"
#include "gguf/keys.h"

namespace nf::gguf {
namespace {

constexpr uint32_t kMaxEntries = 1 << 16;
constexpr uint32_t kMaxTensors = 1 << 20;
constexpr uint64_t kMaxLength = 1 << 30;  // of a string or an array
constexpr uint64_t kMaxValues = uint64_t{1} << 56;

// Reads forward. Past the end it yields zeros and remembers, so that a caller checks once.
struct Cursor {
  Bytes bytes;
  size_t& at;
  bool overran = false;

  bool skip(uint64_t size) {
    overran = overran || size > bytes.size() - at;
    if (!overran) at += static_cast<size_t>(size);
    return !overran;
  }
  template <class T>
  T number() {
    return skip(sizeof(T)) ? load_le<T>(&bytes[at - sizeof(T)]) : 0;
  }
  Text string() {
    const auto size = number<uint64_t>();
    const size_t begin = at;
    overran = overran || size > kMaxLength;
    skip(size);
    return {reinterpret_cast<const char*>(bytes.data() + begin), at - begin};
  }
};

Status incomplete(const char* part) {
  return {Code::kTruncated, "the file is incomplete: it ends inside its {name}; download or copy it again", part};
}

// Says what a file is, when it is not GGUF.
const char* explain_other_format(Bytes bytes) {
  Text text{reinterpret_cast<const char*>(bytes.data()), min<size_t>(bytes.size(), 256)};
  if (text.size() > 9 && text[7] == 0 && text.from(8).starts_with("{")) {
    return "this is a safetensors file, not GGUF: run `nofloat convert` on its folder";
  }
  if (text.starts_with("\xEF\xBB\xBF")) text = text.from(3);
  while (!text.empty() && static_cast<uint8_t>(text[0]) <= ' ') text = text.from(1);
  if (text.starts_with("version https://git-lfs")) {
    return "this is a Git LFS pointer, not the model: run `git lfs pull`, or download the file itself";
  }
  if (text.starts_with("<")) return "this is an HTML page, not the model: download it from its /resolve/ address";
  return "this is not a GGUF file: it does not start with \"GGUF\"";
}

// Early Ternary Bonsai files gave Q2_0's id to smaller blocks. Only the place of the next tensor tells them apart.
Status check_q2_0_layout(const Tensor& tensor, const Tensor& next) {
  if (!blocks::kIsBuilt<blocks::Q2_0> || tensor.type != TensorType::kQ2_0) return {};
  if (next.offset <= tensor.offset || next.offset - tensor.offset >= tensor.data.size()) return {};
  return {Code::kUnsupported,
          "tensor {name} is in an early form of Q2_0, with 128 weights in a block: get a newer file", tensor.name};
}

}  // namespace

size_t size_of(ValueType type) {
  constexpr uint8_t kSizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
  return kSizes[static_cast<uint32_t>(type)];
}

bool Entry::is_integer() const { return size_of(type) != 0 && !is_float() && type != ValueType::kBool; }

uint64_t Entry::bits(size_t index) const {
  const size_t size = size_of(type);
  uint64_t result = 0;
  for (size_t i = 0; i < size; ++i) result |= uint64_t{values[index * size + i]} << (8 * i);
  return result;
}

int64_t Entry::integer(size_t index) const {
  const bool is_signed = type == ValueType::kI8 || type == ValueType::kI16 || type == ValueType::kI32;
  const size_t unused = is_signed ? 64 - 8 * size_of(type) : 0;
  return static_cast<int64_t>(bits(index) << unused) >> unused;
}

Status File::read(size_t& at, Entry& entry, Poll poll) const {
  Cursor cursor{bytes_, at};
  entry.key = cursor.string();
  entry.type = ValueType{cursor.number<uint32_t>()};
  entry.is_array = entry.type == ValueType::kArray;
  if (entry.is_array) entry.type = ValueType{cursor.number<uint32_t>()};
  const uint64_t count = entry.is_array ? cursor.number<uint64_t>() : 1;
  if (cursor.overran) return incomplete("metadata");
  if (entry.key.empty()) return {Code::kMalformed, "a metadata key is empty"};
  if (entry.type > ValueType::kF64 || entry.type == ValueType::kArray || count > kMaxLength) {
    return {Code::kMalformed, "the key {name} has an unknown type, nested arrays or over 2^30 elements", entry.key};
  }
  entry.count = static_cast<uint32_t>(count);

  const size_t begin = at;
  cursor.skip(count * size_of(entry.type));
  for (const Extent& known : string_arrays_) {
    if (known.begin == begin) at = known.end;
  }
  if (entry.type == ValueType::kString && at == begin) {
    for (uint32_t i = 0; i < entry.count && !cursor.overran; ++i) {
      if (i % 1024 == 0) NF_TRY(poll.check());
      cursor.string();
    }
  }
  entry.values = bytes_.slice(begin, at - begin);
  return cursor.overran ? incomplete("metadata") : Status{};
}

Status File::read(size_t& at, Tensor& tensor) const {
  Cursor cursor{bytes_, at};
  tensor = {.name = cursor.string()};
  fill(tensor.shape, Tensor::kMaxRank, 1);
  tensor.rank = cursor.number<uint32_t>();
  if (tensor.rank > Tensor::kMaxRank) return {Code::kMalformed, "tensor {name} has over 4 dimensions", tensor.name};
  uint64_t values = 1;
  for (uint32_t i = 0; i < tensor.rank; ++i) {
    tensor.shape[i] = cursor.number<uint64_t>();
    if (tensor.shape[i] > kMaxValues / values) return {Code::kMalformed, "tensor {name} is too large", tensor.name};
    values *= max<uint64_t>(tensor.shape[i], 1);
  }
  tensor.type = TensorType{cursor.number<uint32_t>()};
  tensor.offset = cursor.number<uint64_t>();
  if (cursor.overran) return incomplete("list of tensors");

  const TypeInfo type = type_info(tensor.type);
  if (data_at_ == 0 || !type.runs()) return {};
  if (tensor.shape[0] % type.block_values != 0) {
    return {Code::kMalformed, "the rows of tensor {name} are not whole blocks of {detail}", tensor.name, type.name};
  }
  if (tensor.offset % alignment_ != 0) return {Code::kMalformed, "tensor {name} is not aligned", tensor.name};
  const uint64_t size = type.bytes(tensor.values());
  const uint64_t room = bytes_.size() - min<uint64_t>(data_at_, bytes_.size());
  if (tensor.offset > room || size > room - tensor.offset) {
    return {Code::kTruncated, "the file is incomplete: tensor {name} is cut off; download or copy it again",
            tensor.name};
  }
  if (size != 0) tensor.data = bytes_.slice(static_cast<size_t>(data_at_ + tensor.offset), static_cast<size_t>(size));
  return {};
}

Status File::open(Bytes bytes, Poll poll) {
  *this = {};
  bytes_ = bytes;
  const Text magic{reinterpret_cast<const char*>(bytes.data()), min<size_t>(bytes.size(), 4)};
  if (!Text("GGUF").starts_with(magic)) return {Code::kMalformed, explain_other_format(bytes)};
  if (bytes.size() < kHeaderBytes) return incomplete("header");
  version_ = load_le<uint32_t>(&bytes[4]);
  if (version_ != 0 && (version_ & 0xFFFF) == 0) {
    return {Code::kUnsupported, "this is a big-endian GGUF file: use the little-endian one, on any machine"};
  }
  if (version_ != 2 && version_ != 3) {
    return {.code = Code::kUnsupported, .what = "GGUF version {a} is not supported, only 2 and 3", .a = version_};
  }
  const auto tensors = load_le<uint64_t>(&bytes[8]);
  const auto entries = load_le<uint64_t>(&bytes[16]);
  if (tensors > kMaxTensors || entries > kMaxEntries) {
    return {.code = Code::kMalformed,
            .what = "the header claims {a} tensors and {b} keys, past the limits of 2^20 and 2^16",
            .a = tensors,
            .b = entries};
  }
  tensor_count_ = static_cast<uint32_t>(tensors);
  entry_count_ = static_cast<uint32_t>(entries);
  Status status = open_entries(poll);
  if (status.ok()) status = open_tensors(poll);
  if (!status.ok()) *this = {};
  return status;
}

Status File::open_entries(Poll poll) {
  tensors_at_ = kHeaderBytes;
  for (uint32_t i = 0; i < entry_count_; ++i) {
    Entry entry;
    NF_TRY(read(tensors_at_, entry, poll));
    Extent* shortest = string_arrays_;
    for (Extent& known : string_arrays_) {
      if (known.end - known.begin < shortest->end - shortest->begin) shortest = &known;
    }
    if (entry.is_array && entry.type == ValueType::kString && entry.values.size() > shortest->end - shortest->begin) {
      *shortest = {tensors_at_ - entry.values.size(), tensors_at_};
    }
  }
  Keys general(*this, "general");
  alignment_ = general.count("alignment", 32);
  if (alignment_ == 0) general.fail({Code::kMalformed, "the key general.alignment is 0"});
  return general.status();
}

// The first walk finds where the data starts, and the second checks each tensor's place in it. Tensors that shared
// their bytes would let a small file take any time to check, and any room to convert.
Status File::open_tensors(Poll poll) {
  for (int walk = 0; walk < 2; ++walk) {
    size_t at = tensors_at_;
    size_t unclaimed = bytes_.size();
    Tensor previous;
    for (uint32_t i = 0; i < tensor_count_; ++i) {
      Tensor tensor;
      NF_TRY(poll.check());
      NF_TRY(read(at, tensor));
      NF_TRY(check_q2_0_layout(previous, tensor));
      previous = tensor;
      if (tensor.data.size() > unclaimed) return {Code::kMalformed, "the tensors overlap, up to {name}", tensor.name};
      unclaimed -= tensor.data.size();
    }
    data_at_ = round_up<uint64_t>(at, alignment_);
  }
  return {};
}

Status check_parts(Span<const File> parts) {
  if (parts.empty()) return {Code::kBadArgument, "no model file was given"};
  uint64_t tensors = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    Keys split(parts[i], "split");
    const uint32_t count = max(split.count("count", 1), 1U);
    const uint64_t number = count > 1 ? uint64_t{split.count("no")} + 1 : 1;
    NF_TRY(split.status());
    if (number != i + 1) {
      return {.code = Code::kBadArgument,
              .what = "found part {a} of a split model where part {b} belongs",
              .a = number,
              .b = i + 1};
    }
    if (count != parts.size()) {
      return {.code = Code::kBadArgument,
              .what = "the model is in {a} parts, and was opened with {b}",
              .a = count,
              .b = parts.size()};
    }
    tensors += parts[i].tensor_count();
  }
  if (parts.size() == 1) return {};
  Keys split(parts[0], "split");
  const uint32_t expected = split.count("tensors.count");
  if (expected != tensors) {
    split.fail(
        {.code = Code::kMalformed, .what = "the parts hold {a} tensors instead of {b}", .a = tensors, .b = expected});
  }
  return split.status();
}

}  // namespace nf::gguf
