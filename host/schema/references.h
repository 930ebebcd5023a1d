// host/schema/references.h: finds what a `$ref` points to, within one schema.
#pragma once

#include <map>
#include <vector>

#include "host/schema/refusal.h"

namespace nf::schema {

class References {
 public:
  explicit References(const Json& root) : root_(root) {}

  // It takes a JSON pointer or an anchor, alone or after an absolute `$id` of this schema's. Others are refused.
  Json resolve(const Json& keyword, Budget& budget);

 private:
  // A schema with an `$id`, from which the references inside it start.
  struct Resource {
    Json schema;
    std::string_view id{};
    std::map<std::string_view, Json> anchors{};
    std::map<std::string_view, Json> resolved{};  // by fragment
  };

  void find_resources(const Json& json, size_t resource, bool holds_names);
  Resource& resource_of(const Json& keyword, std::string_view address);

  Json root_;
  std::vector<Resource> resources_;  // outer ones first
};

}  // namespace nf::schema
