// host/settings/constraint_settings.cpp: reads the one constraint that the settings give.
#include "host/settings/constraint_settings.h"

#include "host/os/files.h"
#include "host/schema/schema.h"
#include "host/text/saved_text.h"

namespace nf {
namespace {

constexpr size_t kMaxFileBytes = size_t{16} << 20;

// Of a flag that gives a schema or a grammar.
std::string grammar_of(const Flag& flag, const std::string& value) {
  const bool is_file = flag.is_local_path();
  const std::string name = is_file ? printable(value) : std::string(flag.long_name);
  std::string text = is_file ? std::string(utf8_text(read_file(value, kMaxFileBytes), value)) : value;
  if (text.empty()) throw Error(name + " is empty");
  const bool is_schema = flag.key() == kJsonSchema.key() || flag.key() == kJsonSchemaFile.key();
  return is_schema ? schema_grammar(text, name) : text;
}

}  // namespace

ConstraintSpec read_constraint(const Settings& settings) {
  const Flag* given = nullptr;
  for (const Flag& flag : kConstraintFlags) {
    if (!settings.has(flag)) continue;
    if (given != nullptr) {
      settings.refuse(flag, std::string("a reply has one constraint: give either ")
                                .append(given->long_name)
                                .append(" or ")
                                .append(flag.long_name));
    }
    given = &flag;
  }
  if (given == nullptr) return {};
  if (given->key() == kChoice.key()) return {.choices = settings.all(kChoice)};
  const std::string value = settings.required(*given);
  try {
    return {.grammar = grammar_of(*given, value)};
  } catch (const Error& error) {
    settings.refuse(*given, error.what());
  }
}

}  // namespace nf
