// testing/fork.h: runs a check in a forked child.
#pragma once

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace nf {

// 0 if the check returns true, and 1 if false; or else the child's own exit status, or minus the signal that ended it.
template <class Check>
int status_in_child(Check check) {
  const pid_t child = fork();
  if (child == 0) {
    for (const int signal : {SIGABRT, SIGBUS, SIGSEGV}) std::signal(signal, SIG_DFL);  // doctest's would report them
    alarm(60);                                                                         // so that a hang ends
    _exit([&]() noexcept { return check() ? 0 : 1; }());
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child) return 1;
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

}  // namespace nf
#endif
