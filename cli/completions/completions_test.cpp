// cli/completions/completions_test.cpp: Tab in real shells, and the commands that manage the cache.
#include <doctest/doctest.h>

#ifdef _WIN32
TEST_CASE("completion needs a POSIX shell" * doctest::skip()) {}
#else

#include "testing/program.h"
#include "testing/pseudo_terminal.h"

namespace nf {
namespace {

// Fills the folder `cache`, as -hf does.
void fill_cache(const Shell& shell) {
  shell.done("mkdir -p cache/o/n/files && : >cache/o/n/lock && cp m.gguf cache/o/n/files/m-Q8_0.gguf");
}

// `setup` finds the scripts in $scripts.
void check_tab(const std::vector<const char*>& program, const std::string& setup) {
  const Shell shell;
  fill_cache(shell);
  shell.done("mkdir bin && ln -s '" NOFLOAT_PROGRAM "' bin/nofloat && : >'two words.txt'");
  const std::string folder = shell.done("printf %s \"$PWD\"").out;
  const auto source = std::filesystem::path(NOFLOAT_PROGRAM).parent_path() / __FILE__;  // which may be relative
  const std::string variables[] = {"HOME=" + folder, "PATH=" + folder + "/bin:/usr/bin:/bin",
                                   "scripts=" + source.parent_path().string()};
  const PseudoTerminal terminal(program, {variables[0].c_str(), variables[1].c_str(), variables[2].c_str(), "TERM=dumb",
                                          "NOFLOAT_CACHE=cache", "PS1=ready$ "});
  terminal.until("", "ready$ ");
  terminal.until("cd; " + setup + "; say() { printf '<%s>' \"$@\"; echo .; }\n", "ready$ ");
  const std::pair<std::string, std::string> cases[] = {
      {"tok\t", "<tokenize>"},
      {"ga\tinv\t", "<gate><invariance>"},
      {"run --temp 1 --repeat-p\t", "<run><--temp><1><--repeat-penalty>"},
      {"run --mode w\t--mode=h\t", "<run><--mode><w8a8><--mode=hybrid>"},
      {"run -f tw\t--model=m.g\t", "<run><-f><two words.txt><--model=m.gguf>"},
      {"run -n m.g\t", "<run><-n><m.g>"},
      {"info m.g\t", "<info><m.gguf>"},
      {"run -hf o/\t", "<run><-hf><o/n:m-Q8_0.gguf>"},
      {"cache rem\to/n:m\t", "<cache><remove><o/n:m-Q8_0.gguf>"}};
  for (const auto& [keys, words] : cases) {
    const std::string shown = terminal.until("nofloat " + keys + "\1say \n", ">.\r\n");
    CHECK_MESSAGE(shown.ends_with("<nofloat>" + words + ".\r\n"), shown);
    terminal.until("", "ready$ ");
  }
}

TEST_CASE("bash completes commands, flags, values, files and cached models" *
          doctest::skip(access("/bin/bash", X_OK) != 0)) {
  check_tab({"/bin/bash", "--norc", "-i"}, "source \"$scripts/nofloat.bash\"");
}

TEST_CASE("zsh completes commands, flags, values, files and cached models" *
          doctest::skip(access("/bin/zsh", X_OK) != 0)) {
  check_tab({"/bin/zsh", "-f", "-i"},
            "cp $scripts/nofloat.zsh bin/_nofloat; fpath+=(~/bin); autoload compinit; compinit -u -D; bindkey -e");
}

TEST_CASE("cache list names each model as -hf and cache remove take it") {
  const Shell shell;
  fill_cache(shell);
  const std::string nofloat = "export NOFLOAT_CACHE=cache HF_HOME=none HF_HUB_OFFLINE=1; nofloat ";
  CHECK(shell.done(nofloat + "cache list").out == "1 MiB       o/n:m-Q8_0.gguf\n");
  shell.done(nofloat + "run -hf o/n:m-Q8_0.gguf -hfd o/n:Q8_0 -p a -n 2");
  CHECK(shell(nofloat + "cache remove o/other").status == 2);
  const JsonDocument removed = shell.done(nofloat + "cache remove o/n:m-Q8_0.gguf --json").json();
  CHECK(removed.root()["models"].at(0)["bytes"].count() == shell.read("m.gguf").size());
  CHECK(shell.done(nofloat + "cache list").out.empty());
}

}  // namespace
}  // namespace nf
#endif
