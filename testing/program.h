// testing/program.h: runs the built program through a POSIX shell, as a user would.
#pragma once

#include <sys/wait.h>

#include <cstdlib>

#include "host/json/json.h"
#include "testing/session.h"

namespace nf {

struct Outcome {
  int status;
  std::string out;
  std::string err;

  JsonDocument json() const { return {out, "standard output"}; }
  std::string member(std::string_view key) const { return std::string(json().root()[key].string()); }
  std::vector<Token> ids(std::string_view key = "ids") const {
    const JsonDocument document = json();
    std::vector<Token> result;
    for (const Json id : document.root()[key]) result.push_back(static_cast<Token>(id.count()));
    return result;
  }
};

// A folder to work in, which holds a seeded model as m.gguf.
class Shell {
 public:
  Shell() { write("m.gguf", seeded_file({})); }

  void write(const std::string& name, const FileBytes& bytes) const { folder_.write(name, view(Bytes(bytes))); }
  std::string read(const std::string& name) const { return read_file(folder_ / name); }

  // In the line, `nofloat` is the program under test.
  Outcome operator()(const std::string& line) const {
    const std::string script = std::string("nofloat() { '" NOFLOAT_PROGRAM "' \"$@\"; }; cd '") + folder_.path() +
                               "' && { " + line + "; } >.out 2>.err </dev/null";
    const int status = std::system(script.c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read(".out"), read(".err")};
  }

  // For a line that must succeed.
  Outcome done(const std::string& line) const {
    Outcome outcome = (*this)(line);
    REQUIRE_MESSAGE(outcome.status == 0, line, ": ", outcome.err);
    return outcome;
  }

 private:
  ScratchFolder folder_;
};

inline bool holds(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

// The line, and each of these flags with its value unless the line gives that flag.
inline std::string with_defaults(std::string line, std::initializer_list<std::string> flags) {
  for (const std::string& flag : flags) {
    if (!holds(line, " " + flag.substr(0, flag.find(' ')) + " ")) line.append(" ").append(flag);
  }
  return line;
}

}  // namespace nf
