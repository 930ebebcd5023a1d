// cli/main.cpp: finds the command, and turns any failure into one line and an exit status.
#include <algorithm>

#include "cli/commands.h"
#include "cli/completions/candidates.h"
#include "cli/help.h"
#include "cli/startup.h"
#include "cli/terminal.h"
#include "host/os/error.h"
#include "host/os/file_watch.h"
#include "host/os/permissions.h"
#include "runtime/nofloat.h"

namespace nf::cli {
namespace {

[[noreturn]] void refuse_command(const std::vector<Command>& commands, const std::string& one_word,
                                 const std::string& two_words) {
  std::vector<std::string_view> names;
  std::string family;
  for (const Command& command : commands) {
    names.push_back(command.name);
    if (command.name.starts_with(one_word + " ")) family.append(family.empty() ? "" : ", ").append(command.name);
  }
  if (!family.empty()) throw Error(one_word + " needs one of its kinds: " + family);
  std::string hint = suggestion(one_word, names);
  if (hint.empty()) hint = suggestion(two_words, names);
  if (hint.empty() && one_word.starts_with('-')) hint = "; the command comes first, as in nofloat run -m FILE -p TEXT";
  throw Error("there is no command \"" + printable(one_word) + "\"" + (hint.empty() ? "; see nofloat --help" : hint));
}

int dispatch(std::vector<std::string> words) {
  const std::vector<Command>& commands = all_commands();
  const auto is_help = [](const std::string& word) { return word == "help" || word == "--help" || word == "-h"; };
  if (words.empty()) throw Error("no command: try nofloat --help");
  if (words[0] == "--version" || words[0] == "version" || words[0] == "-v") {
    print(std::string("nofloat ") + nf_version() + " (arithmetic version " + std::to_string(nf_arithmetic_version()) +
          ")\n");
    return kDone;
  }
  if (words[0] == "--complete") {
    print(completions(commands, {words.begin() + 1, words.end()}));
    return kDone;
  }
  if (is_help(words[0])) {
    words.erase(words.begin());
    words.emplace_back("--help");
  }

  const std::string two_words = words[0] + " " + (words.size() > 1 ? words[1] : "");
  for (const Command& command : commands) {
    if (command.name != words[0] && command.name != two_words) continue;
    const Arguments arguments(command, {words.begin() + (command.name == words[0] ? 1 : 2), words.end()});
    if (!arguments.wants_help()) return command.run(arguments);
    print(help_for(command));
    return kDone;
  }
  const auto is_kind = [&words](const Command& command) { return command.name.starts_with(words[0] + " "); };
  const bool asks_for_kinds =
      words.size() > 1 && is_help(words[1]) && std::any_of(commands.begin(), commands.end(), is_kind);
  if (!is_help(words[0]) && !asks_for_kinds) refuse_command(commands, words[0], two_words);
  print(overview(commands));
  return kDone;
}

}  // namespace
}  // namespace nf::cli

int main(int argc, char** argv) {
  using namespace nf::cli;  // NOLINT(google-build-using-namespace)
  std::string failure;
  try {
    prepare_process();
    const nf::InputPermissions permissions;
    const int status = dispatch({argv + (argc > 0 ? 1 : 0), argv + argc});
    nf::check_mapped_files();
    return status;
  } catch (const std::bad_alloc&) {
    failure = "out of memory";
  } catch (const nf::Error& error) {
    failure = error.what();
  } catch (const std::exception& error) {
    failure = nf::printable(error.what());
  }
  nf::exit_if_mapped_file_changed();  // which is then the cause, whatever failed
  nf::note("nofloat: " + failure);
  return kBadInput;
}
