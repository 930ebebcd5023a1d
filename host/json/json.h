// host/json/json.h: reads JSON. Numbers stay text until a caller asks for an integer or an exact real.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "fixedpoint/ieee.h"
#include "host/os/error.h"

namespace nf {

struct JsonTree;

// A value inside a JsonDocument, which must outlive it. Asking for the wrong kind throws an Error that gives the
// document's name, the line, the column and the key. A member that is absent reads as null.
class Json {
 public:
  enum class Kind : uint8_t { kNull, kBool, kNumber, kString, kArray, kObject };
  class Iterator;

  Json() = default;

  Kind kind() const;
  bool found() const { return kind() != Kind::kNull; }
  bool absent() const { return absent_; }  // as against a null that is written out
  bool is_string() const { return kind() == Kind::kString; }
  bool is_array() const { return kind() == Kind::kArray; }
  bool is_object() const { return kind() == Kind::kObject; }

  // Those with a fallback return it for null.
  bool boolean() const;
  bool boolean(bool fallback) const { return found() ? boolean() : fallback; }
  std::string_view string() const;
  std::string_view string(std::string_view fallback) const { return found() ? string() : fallback; }
  std::string_view number() const;  // as written
  Dyadic real() const;              // as parse_real gives it
  int64_t integer() const;          // 8.0 and 1e3 are whole too
  uint32_t count() const;           // an integer from 0 to 2^32 - 1
  uint32_t count(uint32_t fallback) const { return found() ? count() : fallback; }
  // For the member that gives a stored file's format: any number but the known one is an Error.
  void check_format(uint32_t known) const;

  // A member of an object, or of null. It takes linear time, and a key that appears twice is an error.
  Json operator[](std::string_view key) const;
  // The elements of an array or the members of an object, in order. Null has none.
  size_t size() const;
  Iterator begin() const;
  Iterator end() const;
  Json at(size_t index) const;   // in linear time; null past the end
  std::string_view key() const;  // of a member
  // Where a value that is not absent begins and ends in its document's text.
  std::pair<size_t, size_t> range() const;

  // Throws `<name>:<line>:<column>: "<key>" <complaint>`.
  [[noreturn]] void fail(std::string_view complaint) const;

 private:
  friend class JsonDocument;
  Json(const JsonTree* tree, uint32_t index) : tree_(tree), index_(index) {}
  Json absent_child(std::string_view key) const;
  std::string_view text_of(Kind expected, const char* description) const;

  const JsonTree* tree_ = nullptr;
  uint32_t index_ = 0;  // for an absent member, that of the object that lacks it
  bool absent_ = false;
  std::string absent_key_;
};

class Json::Iterator {
 public:
  Iterator(const JsonTree* tree, uint32_t index) : tree_(tree), index_(index) {}
  Json operator*() const { return {tree_, index_}; }
  Iterator& operator++();
  bool operator==(const Iterator&) const = default;

 private:
  const JsonTree* tree_;
  uint32_t index_;
};

// Parses RFC 8259, after a byte-order mark if there is one. It must be valid UTF-8.
class JsonDocument {
 public:
  static constexpr size_t kMaxBytes = size_t{1} << 28;
  static constexpr int kMaxDepth = 128;

  // `name` is for messages, which start "<name>:<line>:<column>: ".
  JsonDocument(std::string text, std::string_view name, uint64_t first_line = 1);
  static JsonDocument read(const std::string& path);

  Json root() const { return {tree_.get(), 0}; }
  std::string_view text() const;  // less any byte-order mark

 private:
  std::shared_ptr<const JsonTree> tree_;
};

}  // namespace nf
