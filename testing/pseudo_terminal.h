// testing/pseudo_terminal.h: a program on a terminal of its own, at which a test types.
#pragma once

#include <doctest/doctest.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>
#include <vector>

#include "host/os/error.h"

namespace nf {

class PseudoTerminal {
 public:
  // Without TERM in the environment, there is no colour and no line editor.
  explicit PseudoTerminal(std::vector<const char*> words, std::vector<const char*> environment = {},
                          winsize size = {24, 80, 0, 0}) {
    REQUIRE((master_ >= 0 && grantpt(master_) == 0 && unlockpt(master_) == 0));
    const int slave = open(ptsname(master_), O_RDWR | O_NOCTTY);
    ioctl(slave, TIOCSWINSZ, &size);
    words.push_back(nullptr);
    environment.push_back(nullptr);
    child_ = fork();
    if (child_ == 0) {
      setsid();
      ioctl(slave, TIOCSCTTY, 0);
      for (const int stream : {0, 1, 2}) dup2(slave, stream);
      for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTSTP}) std::signal(signal, SIG_DFL);
      close(master_);
      execve(words[0], const_cast<char**>(words.data()), const_cast<char**>(environment.data()));
      _exit(127);
    }
    close(slave);
  }
  PseudoTerminal(const PseudoTerminal&) = delete;
  PseudoTerminal& operator=(const PseudoTerminal&) = delete;
  ~PseudoTerminal() {
    close(master_);
    kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
  }

  // Types the keys, and returns all that shows up to the end of the awaited text.
  std::string until(std::string_view keys, std::string_view awaited) const {
    REQUIRE(write(master_, keys.data(), keys.size()) >= 0);
    std::string shown;
    while (!shown.ends_with(awaited)) shown += next_byte(shown);
    return shown;
  }

  // The same, but returns the next `count` bytes after it.
  std::string type(std::string_view keys, std::string_view awaited, size_t count = 0) const {
    until(keys, awaited);
    std::string after;
    while (after.size() < count) after += next_byte(after);
    return after;
  }

  // Whether it echoes and gathers lines, as it did at the start.
  bool is_cooked() const {
    termios modes{};
    return tcgetattr(master_, &modes) == 0 && (modes.c_lflag & ECHO) != 0 && (modes.c_lflag & ICANON) != 0 &&
           (modes.c_iflag & ICRNL) != 0 && modes.c_cc[VINTR] == 3;
  }

  void signal_foreground(int signal) const { kill(-tcgetpgrp(master_), signal); }

 private:
  char next_byte(const std::string& shown) const {
    pollfd output{master_, POLLIN, 0};
    char byte = 0;
    if (poll(&output, 1, 60000) != 1 || read(master_, &byte, 1) != 1)
      throw Error("the program is silent, or has ended, after " + printable(shown));
    return byte;
  }

  int master_ = posix_openpt(O_RDWR | O_NOCTTY);
  pid_t child_;
};

}  // namespace nf
