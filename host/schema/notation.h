// host/schema/notation.h: how values are spelled: as JSON, or as some models write the arguments of a tool call.
#pragma once

#include "host/schema/rules.h"

namespace nf::schema {

// Each std::string is GBNF.
struct Notation {
  struct Quotes {
    // GBNF for one of the characters, as it is written between these quotes.
    std::string spell(const Characters& characters) const;
    // Any one character, in every spelling.
    std::string any_character() const;

    std::string open, close;
    char32_t escaped = '"';  // the quote; or 0 for text that has no escapes
    Word stop{};             // which such text cannot hold
  };

  static const Notation& json();

  std::vector<Quotes> strings{};  // each is allowed
  std::string open{}, comma{}, close{};
  std::string before_key{}, after_key{}, after_value{};
  Word key_stops{};  // if there are any, keys have no quotes, and none of these characters
  std::string item_comma{};
  bool sorted_keys = false;
  bool keys_may_repeat = false;      // the reader drops the later ones, so the matcher need not strike them
  bool python_words = false;         // True, False and None are allowed too
  const Notation* nested = nullptr;  // of the arrays and objects inside an object, if it is another
};

}  // namespace nf::schema
