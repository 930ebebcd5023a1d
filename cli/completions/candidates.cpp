// cli/completions/candidates.cpp: finds the command, and whether a flag, a value or an operand comes next.
#include "cli/completions/candidates.h"

#include "host/hub/cache.h"
#include "host/hub/hub.h"
#include "host/settings/configured_model.h"

namespace nf::cli {
namespace {

class Candidates {
 public:
  explicit Candidates(std::string typed) : typed_(std::move(typed)) {}

  void offer(std::string_view word, std::string_view description = {}) {
    const std::string line = std::string("\n").append(word).append("\t");
    if (word.empty() || !word.starts_with(typed_) || text_.find(line) != std::string::npos) return;
    text_.append(line, 1).append(description).append("\n");
  }

  void offer_cached(bool only_usable) {
    for (const CachedModel& model : list_cached(Hub::from_environment().cache)) {
      if (printable(model.name) != model.name) continue;
      const bool is_file = model.name.ends_with(".gguf") && model.name.find(":converted-") == std::string::npos;
      if (!only_usable || is_file || model.name.find(':') == std::string::npos) offer(model.name);
    }
  }

  const std::string& text() const { return text_; }

 private:
  std::string typed_;
  std::string text_ = "words\n";
};

std::string values_for(const Flag& flag, const std::string& typed) {
  if (flag.is_local_path()) return flag.value == "DIR" ? "folders\n" : "files\n";
  Candidates candidates(typed);
  if (flag.value == kRepository.value) candidates.offer_cached(true);
  if (flag.value == kMode.value) {
    for (const char* name : kModeNames) candidates.offer(name);
  }
  return candidates.text();
}

std::string arguments_for(const Command& command, const std::string& previous, const std::string& typed) {
  const std::vector<Flag> flags = flags_of(groups_of(command));
  if (const Flag* flag = find_flag(flags, previous); flag != nullptr && !flag->is_switch())
    return values_for(*flag, typed);
  if (const size_t equals = typed.find('='); equals != std::string::npos) {
    if (const Flag* flag = find_flag(flags, typed.substr(0, equals)))
      return values_for(*flag, typed.substr(equals + 1));
  }
  Candidates candidates(typed);
  if (typed.starts_with('-') || command.operand.empty()) {
    for (const Flag& flag : flags) {
      candidates.offer(flag.short_name, flag.help);
      candidates.offer(flag.long_name, flag.help);
    }
    candidates.offer("--help", "list the flags");
  } else if (command.operand == "NAME...") {
    candidates.offer_cached(false);
  } else {
    return "files\n";
  }
  return candidates.text();
}

}  // namespace

std::string completions(const std::vector<Command>& commands, const std::vector<std::string>& words) {
  const std::string typed = words.empty() ? "" : words.back();
  std::string before;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (i != 0 || words[0] != "help") before.append(words[i]).append(" ");
  }
  Candidates candidates(typed);
  for (const Command& command : commands) {
    if (before.starts_with(std::string(command.name) + " "))
      return arguments_for(command, words[words.size() - 2], typed);
    if (!command.name.starts_with(before)) continue;
    const std::string_view rest = command.name.substr(before.size());
    const size_t space = rest.find(' ');
    candidates.offer(rest.substr(0, space), space == std::string_view::npos ? command.summary : "");
  }
  return candidates.text();
}

}  // namespace nf::cli
