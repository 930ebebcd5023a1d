// host/http/api_keys.cpp: splits and trims.
#include "host/http/api_keys.h"

#include "host/http/message.h"
#include "host/os/files.h"
#include "host/text/saved_text.h"

namespace nf::http {
namespace {

std::vector<std::string> split_keys(std::string_view text, bool is_file, std::string_view source) {
  std::vector<std::string> keys;
  while (!text.empty()) {
    const size_t end = min(text.find_first_of(is_file ? "\r\n" : ",\r\n"), text.size());
    const std::string_view key = trimmed(text.substr(0, end));
    if (!key.empty() && !(is_file && key.starts_with('#'))) keys.emplace_back(key);
    text.remove_prefix(min(end + 1, text.size()));
  }
  if (keys.empty()) throw Error(printable(source) + " holds no API key");
  return keys;
}

}  // namespace

std::vector<std::string> keys_in_list(std::string_view list, std::string_view source) {
  return split_keys(list, false, source);
}

std::vector<std::string> keys_in_file(const std::string& path) {
  return split_keys(utf8_text(read_file(path, 1 << 20), path), true, path);
}

}  // namespace nf::http
