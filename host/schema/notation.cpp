// host/schema/notation.cpp: JSON's notation, and the spelling of characters.
#include "host/schema/notation.h"

namespace nf::schema {

const Notation& Notation::json() {
  static const Notation notation{.strings = {{literal("\""), literal("\"")}},
                                 .open = literal("{"),
                                 .comma = literal(", "),
                                 .close = literal("}"),
                                 .after_key = literal(": "),
                                 .item_comma = literal(", ")};
  return notation;
}

// Each character has one spelling, so that two keys are equal only if their texts are.
std::string Notation::Quotes::spell(const Characters& characters) const {
  if (escaped == 0) return character_class(characters);
  Characters plain;
  Characters letters;      // after a backslash
  Characters controls[2];  // the last digit of \u000X and \u001X
  const auto add = [](Characters& set, char32_t low, char32_t high) {
    if (!set.empty() && set.back().second + 1 == low) {
      set.back().second = high;
    } else if (low <= high) {
      set.emplace_back(low, high);
    }
  };
  for (auto [low, high] : characters) {
    for (; low < ' ' && low <= high; ++low) {
      const size_t named = std::u32string_view(U"\b\f\n\r\t").find(low);
      const char32_t code = named != Word::npos ? U"bfnrt"[named] : U"0123456789abcdef"[low % 16];
      add(named != Word::npos ? letters : controls[low / 16], code, code);
    }
    for (const char32_t special : {escaped, U'\\'}) {
      if (special < low || special > high) continue;
      add(plain, low, special - 1);
      add(letters, special, special);
      low = special + 1;
    }
    if (low <= high) add(plain, low, high);
  }
  std::string options;
  size_t count = 0;
  for (const auto& [prefix, set] : {std::pair("", &plain),
                                    {R"("\\" )", &letters},
                                    {R"("\\u000" )", &controls[0]},
                                    {R"("\\u001" )", &controls[1]}}) {
    if (!set->empty()) options.append(count++ != 0 ? " | " : "").append(prefix).append(character_class(*set));
  }
  return count == 1 ? options : std::string("(").append(options).append(")");
}

std::string Notation::Quotes::any_character() const {
  if (escaped != '"') return spell({{0, kLastCode}});
  // Half of a surrogate pair comes only with the other.
  return R"(([^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" ([0-9a-ce-fA-CE-F] [0-9a-fA-F]{3} | [dD] ([0-7] [0-9a-fA-F]{2} | )"
         R"([89abAB] [0-9a-fA-F]{2} "\\u" [dD] [c-fC-F] [0-9a-fA-F]{2})))))";
}

}  // namespace nf::schema
