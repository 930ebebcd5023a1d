// host/settings/constraint_settings.h: the settings that keep a reply to choices, a JSON schema or a grammar.
#pragma once

#include "host/constraint.h"
#include "host/settings/settings.h"

namespace nf {

inline constexpr Flag kChoice{"", "--choice", "TEXT", "a text that the reply may be; give it once for each",
                              Flag::kRepeats};
inline constexpr Flag kJsonSchema{"-j", "--json-schema", "JSON", "a JSON schema; {} allows any JSON"};
inline constexpr Flag kJsonSchemaFile{"-jf", "--json-schema-file", "FILE", "the same, from a file"};
inline constexpr Flag kGrammar{"", "--grammar", "GBNF", "a grammar, in llama.cpp's notation"};
inline constexpr Flag kGrammarFile{"", "--grammar-file", "FILE", "the same, from a file"};
inline constexpr Flag kConstraintFlags[] = {kChoice, kJsonSchema, kJsonSchemaFile, kGrammar, kGrammarFile};

inline FlagGroup constraint_flags() {
  return {"Constrain the reply, with one of", {std::begin(kConstraintFlags), std::end(kConstraintFlags)}};
}

// Empty if none is given. A schema becomes its grammar. The faults of a grammar show only when it is opened.
ConstraintSpec read_constraint(const Settings& settings);

}  // namespace nf
