// host/settings/json_settings.h: settings from the members of a JSON object.
#pragma once

#include <map>

#include "host/json/json_keys.h"
#include "host/settings/settings.h"

namespace nf {

// The flags' keys, after any others.
Names flag_keys(const std::vector<Flag>& flags, Names keys = {});

// The members' documents must outlive it. A switch is true or false, a list repeats a flag, and null is not given.
class JsonSettings : public Settings {
 public:
  using Members = std::map<std::string, Json>;  // by plain key, as members_of gives them

  // A flag's member of the wrong kind is an Error. Paths are relative to `folder`, if there is one.
  JsonSettings(std::string_view subject, std::vector<Flag> flags, Members members, std::string folder = {});

  // What the object does not give then comes from `defaults`, which must outlive this, as must `except`.
  void fall_back_on(const Settings& defaults, Span<const Flag> except = {}) { defaults_ = &defaults, except_ = except; }
  void set(const Flag& flag, const Json& value) { members_[std::string(flag.key())] = value; }

  std::vector<std::string> all(const Flag& flag) const override;
  std::vector<std::vector<Token>> id_lists(const Flag& flag) const override;
  bool has(const Flag& flag) const override;
  // Whether each flag has the same values in both.
  bool same_as(const JsonSettings& other) const;

 private:
  Json member(const Flag& flag) const;
  bool has_default(const Flag& flag) const;
  void fail_in_place(const Flag& flag, const std::string& message) const override;

  Members members_;
  std::string folder_;
  const Settings* defaults_ = nullptr;
  Span<const Flag> except_;
};

}  // namespace nf
