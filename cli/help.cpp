// cli/help.cpp: lays out tables, and breaks long lines.
#include "cli/help.h"

#include "cli/terminal.h"

namespace nf::cli {
namespace {

constexpr size_t kColumns = 80;

// The last space up to `limit`. An example breaks outside quotes, and before a flag or a pipe where it can.
size_t break_in(std::string_view text, size_t limit, bool is_example) {
  size_t any = text.find(' ');
  size_t best = 0;
  char quote = 0;
  for (size_t i = 0; i <= limit; ++i) {
    if (is_example && (quote != 0 ? text[i] == quote : text[i] == '"' || text[i] == '\''))
      quote = quote != 0 ? '\0' : text[i];
    if (text[i] != ' ' || quote != 0) continue;
    any = i;
    if (is_example && text.find_first_of("-|<>", i) == i + 1) best = i;
  }
  return best != 0 ? best : any;
}

// Whole lines, of which the first starts with `lead` and the others are indented.
std::string wrapped(std::string lead, std::string_view text, size_t indent, bool is_example = false) {
  const std::string_view line_end = is_example ? " \\\n" : "\n";
  for (size_t column = lead.size(); column + text.size() > kColumns; column = indent) {
    const size_t end = break_in(text, kColumns + 1 - column - line_end.size(), is_example);
    if (end == std::string_view::npos) break;
    lead.append(text.substr(0, end)).append(line_end).append(indent, ' ');
    text.remove_prefix(end + 1);
  }
  return lead.append(text).append("\n");
}

std::string row(std::string name, std::string_view text, size_t indent) {
  name.insert(0, "  ");
  if (name.size() < indent) return wrapped(padded(name, indent), text, indent);
  return name + "\n" + wrapped(std::string(indent, ' '), text, indent);
}

std::string usage_lines(std::string_view usage) {
  const std::string title = "Usage:";
  return wrapped(title + " ", usage, title.size() + 3).replace(0, title.size(), styled(title, Style::kBold));
}

std::string example_lines(std::string_view example) { return wrapped("  ", example, 6, true); }

}  // namespace

std::string overview(const std::vector<Command>& commands) {
  std::string text = wrapped(
      "", "nofloat runs GGUF language models with integers alone, and gives the same bits on every machine.", 0);
  text.append("\n").append(usage_lines("nofloat COMMAND [flags]")).append(heading("Commands"));
  for (const Command& command : commands) text += row(std::string(command.name), command.summary, 21);
  text += heading("Example") + example_lines(commands[0].examples[0]) + "\n";
  return text + "nofloat COMMAND --help lists a command's flags, and --version gives the version.\n";
}

std::string help_for(const Command& command) {
  std::string text = wrapped("", command.summary, 0) + "\n" + usage_lines(usage_of(command));
  for (const FlagGroup& group : groups_of(command)) {
    text += heading(group.title);
    for (const Flag& flag : group.flags) {
      std::string names = flag.short_name.empty() ? "" : std::string(flag.short_name) + ", ";
      text += row(names.append(flag.long_name).append(" ").append(flag.value), flag.help, 29);
    }
  }
  text += heading("Examples");
  for (const std::string_view example : command.examples) text += example_lines(example);
  return text;
}

}  // namespace nf::cli
