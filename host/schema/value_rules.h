// host/schema/value_rules.h: the rules for the values of a schema, in our layout.
#pragma once

#include "host/schema/notation.h"
#include "host/schema/shapes.h"

namespace nf::schema {

// All that it is given must outlive it.
class ValueRules {
 public:
  using Id = Rules::Id;

  ValueRules(Shapes& shapes, Rules& rules, Budget& budget) : shapes_(shapes), rules_(rules), budget_(budget) {}

  Id any_valid(const Json& schema, const Notation& notation);
  // Its valid objects. `notation.nested` does not apply to these themselves.
  Id valid_objects(const Json& schema, const Notation& notation);

 private:
  using Terms = Rules::Terms;
  using Quotes = Notation::Quotes;
  struct Job {
    Id rule;
    const Shape* shape;
    const Notation* notation;
  };
  // An item of an array, or a member of an object.
  struct Entry {
    Terms terms;
    bool required = false;
  };

  // The rule is filled in by `finish`, so that references take no recursion.
  Id value(const Schemas& schemas, const Notation& notation);
  void finish();
  void fill(const Job& job);
  Id constants(const std::vector<Json>& values, const Notation& notation);
  std::string constant(const Json& value, const Notation& notation, bool is_nested = true);
  Id number(const Shape& shape, bool whole_only);
  Id array(const Shape& shape, const Notation& notation);
  std::vector<Entry> distinct_items(const Shape& shape, const Notation& notation);
  Id object(const Shape& shape, const Notation& notation);
  Id free_members(const Shape& shape, const Notation& notation, std::vector<Entry>& named);
  Id entries(const std::vector<Entry>& named, Id other, Count count, const std::string& comma,
             const std::string& close);

  // In string_rules.cpp.
  Id string(const Shape& shape, const Quotes& quotes);
  Id quoted(const Automaton& texts, const Quotes& quotes);
  Id format(const Shape& shape, const Quotes& quotes);
  Rules::Term counted(const Regex& regex, uint32_t most_repeats);
  Automaton free_keys(const Shape& shape, const Notation& notation);
  Id key(const Automaton& keys, const Notation& notation);
  std::string key(const Word& name, const Notation& notation, const Json& place);
  std::string spelled(const Word& text, const Quotes& quotes, const Json& place);

  Shapes& shapes_;
  Rules& rules_;
  Budget& budget_;
  std::vector<Job> jobs_;
  std::map<std::pair<const Notation*, Identity>, Id> of_shapes_;
  std::map<std::pair<const Quotes*, std::string>, Id> shared_;  // rules that many shapes may have, by description
};

}  // namespace nf::schema
