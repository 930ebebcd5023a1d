// cli/keyboard.cpp: reads lines, and catches the interrupt signal.
#include "cli/keyboard.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>

#include "cli/terminal.h"
#include "host/os/error.h"
#include "host/os/streams.h"
#include "host/text/saved_text.h"

namespace nf::cli {
namespace {

constexpr size_t kTerminalLineBytes = 4095;  // Linux drops what is typed past this

std::atomic<bool> interrupted;  // the signal may reach any thread

void on_interrupt(int /*signal*/) {
  interrupted = true;
  std::signal(SIGINT, on_interrupt);  // Windows forgets a handler once it has run
}

// EOF at the end of the input.
int next_byte() {
  static std::string chunk;
  static size_t taken = 0;
  static bool ended = false;
  if (taken == chunk.size() && !ended) {
    chunk = read_chunk(STDIN_FILENO, "standard input");
    taken = 0;
    ended = chunk.empty();
  }
  return ended ? EOF : static_cast<unsigned char>(chunk[taken++]);
}

bool read_line(std::string& line) {
  line.clear();
  int c = 0;
  while ((c = next_byte()) != EOF && c != '\n') line += static_cast<char>(c);
  return c != EOF || !line.empty();
}

// An Error if it is not UTF-8 text.
void clean(std::string& line) {
  line.erase(0, line.size() - utf8_text(line, "standard input").size());
  if (line.find('\0') != std::string::npos) throw Error("the input holds zero bytes, as UTF-16 does: save it as UTF-8");
  while (line.ends_with('\r')) line.pop_back();
}

}  // namespace

Keyboard::Keyboard() : live_(isatty(STDIN_FILENO) != 0) {}

bool Keyboard::read_message(std::string& text) {
  text.clear();
  for (std::string line;;) {
    const std::string prompt = styled(text.empty() ? "> " : "  ", Style::kBold);
    if (live_ && text.empty()) note("");
    const bool edited = live_ && editor_.is_due();
    if (live_ && !edited) write_text(stderr, prompt);
    if (!(edited ? editor_.edit(prompt, line) : read_line(line))) break;
    try {
      clean(line);
    } catch (const Error& refusal) {
      if (!live_) throw;
      note(std::string("this message was not sent: ") + refusal.what());
      text.clear();
      continue;
    }
    text += line;
    if (live_ && !edited && line.size() >= kTerminalLineBytes) {
      note("the terminal cut this line short, so it was not sent: break it with \\, or use a pipe");
    } else if (live_ && !edited && line.ends_with('\\')) {
      text.back() = '\n';
      continue;
    } else if (text.find_first_not_of(" \t\n") != std::string::npos) {
      return true;
    }
    text.clear();
  }
  if (live_) note("");
  return false;
}

Interruption::Interruption(bool armed) : armed_(armed) {
  interrupted = false;
  if (armed_) std::signal(SIGINT, on_interrupt);
}

Interruption::~Interruption() {
  if (armed_) std::signal(SIGINT, SIG_DFL);
}

int Interruption::poll(void* /*unused*/) { return interrupted ? 1 : 0; }

}  // namespace nf::cli
