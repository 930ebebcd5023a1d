// host/schema/shapes.h: a schema as a union of shapes, each of which has no `$ref`, `allOf` or `anyOf` at its top.
//
// The schemas of items and members are left as they are until they are asked for, so recursion needs no special case.
#pragma once

#include <set>

#include "host/schema/numbers.h"
#include "host/schema/references.h"
#include "host/schema/string_formats.h"

namespace nf::schema {

using Schemas = std::vector<Json>;  // all of them hold
// Places in the schema's text. They are signed, since on a big-endian CPU GCC 12's library orders vectors of unsigned
// words by only their first bytes.
using Identity = std::vector<ptrdiff_t>;
Identity identity_of(const Schemas& schemas);

using Types = uint8_t;
constexpr Types kNulls = 1, kBooleans = 2, kIntegers = 4, kFractions = 8, kStrings = 16, kArrays = 32, kObjects = 64;
constexpr Types kNumbers = kIntegers | kFractions, kAllTypes = 127;
constexpr Types kTypeGroups[] = {kObjects, kArrays, kStrings, kNumbers, kBooleans, kNulls};
Types type_of(const Json& value);
bool equal_values(const Json& a, const Json& b, Budget& budget);

// One way through the unions of a schema.
struct Branch {
  // Schemas that must not hold: that of a `not`, or all of a `oneOf` but the chosen one.
  struct Exclusion {
    Json keyword;
    ptrdiff_t chosen = 0;  // where it starts in the text
    Schemas rivals() const;
  };

  Identity identity() const;

  Schemas parts{};  // of which only the keywords that are not unions or references count
  std::vector<Exclusion> exclusions{};
};

// What the parts of a branch ask for together.
struct Shape : Branch {
  struct ArrayPart {
    Schemas prefix;
    Json rest;
  };
  struct ObjectPart {
    std::map<Word, Json> properties;
    Json patterns, others;
  };

  static Shape of(Branch branch, Budget& budget);

  Schemas item(size_t index) const;
  // Our layout has only the items and keys that a schema names, unless it names none or speaks of others.
  bool has_free_items() const { return speaks_of_other_items || prefix_size == 0 || items.min > prefix_size; }
  bool has_free_keys() const { return speaks_of_other_keys || !names_keys || members.min > keys.size(); }

  Types types = kAllTypes;
  Types limited = 0;                          // those of which some keyword rules out some values
  std::optional<std::vector<Json>> values{};  // of `enum` and `const`

  NumberLimits numbers{};
  Json number_keyword{};

  Count length{};
  std::vector<Json> patterns{}, formats{};

  Count items{};
  std::vector<ArrayPart> array_parts{};
  size_t prefix_size = 0;
  bool speaks_of_other_items = false;
  Json unique{};  // the keyword, if it is true

  Count members{};
  std::vector<ObjectPart> object_parts{};
  std::vector<Word> keys{};  // of `properties` and then of `required`, in the order of the text
  std::set<Word> required{};
  Schemas key_schemas{};
  bool names_keys = false, speaks_of_other_keys = false;
};

// Whether `Shape::of` reads this member of a schema.
bool is_assertion(const Json& member);

// A schema, and all that has been worked out about it. The document must outlive it.
class Shapes {
 public:
  Shapes(const Json& root, Budget& budget) : references_(root), budget_(budget) {}

  const std::vector<Shape>& of(const Schemas& schemas);
  Schemas property(const Shape& shape, const Word& key, Reading reading = Reading::kNarrow);
  // Of the value of a `pattern`, or the key of a member of `patternProperties`.
  const Automaton& matches(std::string_view pattern, const Json& place, Reading reading);
  // Those that the shape's patterns and formats allow, whatever their length.
  Automaton strings(const Shape& shape, Reading reading);

  // The rest is in membership.cpp.
  bool admits(const Schemas& schemas, const Json& value, Reading reading);
  bool admits(const Shape& shape, const Json& value, Reading reading);
  // Of one of the shape's own `values`.
  bool keeps(const Shape& shape, const Json& value, Reading reading = Reading::kNarrow);
  bool admits_key(const Shape& shape, const Word& key);
  // The shape's types, less those that its exclusions rule out whole. One that they may rule out in part is refused.
  Types types_after_exclusions(const Shape& shape);

 private:
  void apply(const Json& schema, std::vector<Branch>& branches, Identity& path);
  void apply_union(const Json& keyword, std::vector<Branch>& branches, Identity& path);
  const Automaton& format(const Json& keyword);
  bool admits_string(const Shape& shape, const Word& text, Reading reading);
  bool admits_array(const Shape& shape, const Json& array, Reading reading);
  bool admits_object(const Shape& shape, const Json& object, Reading reading);
  bool surely_apart(const Shape& ours, const Shape& rival, Types group);
  bool surely_empty(const Shape& shape, Types group, int depth);
  bool surely_empty(const Schemas& schemas, int depth);

  References references_;
  Budget& budget_;
  std::map<Identity, std::vector<Shape>> shapes_;
  std::map<std::pair<std::string_view, Reading>, Automaton> patterns_;
  std::map<std::string_view, Automaton> formats_;
  int open_checks_ = 0;
};

}  // namespace nf::schema
