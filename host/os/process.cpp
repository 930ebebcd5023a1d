// host/os/process.cpp: pipes and processes on POSIX and on Windows.
#include "host/os/process.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <sstream>

#include "host/os/files.h"

#ifdef _WIN32
#define NOMINMAX 1
#include <io.h>
#include <windows.h>
#else
#include <spawn.h>
#include <sys/wait.h>
extern char** environ;  // NOLINT(readability-redundant-declaration): only some systems' headers declare it
#endif

namespace nf {
namespace {

// It fits a pipe's buffer, so it can be written before the program starts.
constexpr unsigned kMaxInput = 8192;

#ifdef _WIN32

using Process = HANDLE;
constexpr char kPathSeparator = ';';
constexpr const char* kDefaultPath = "";
constexpr const char* kProgramEnding = ".exe";
constexpr int kMayRun = F_OK;

HANDLE handle_of(int descriptor) { return reinterpret_cast<HANDLE>(_get_osfhandle(descriptor)); }

bool open_pipe(int (&ends)[2]) { return _pipe(ends, 2 * kMaxInput, _O_BINARY | _O_NOINHERIT) == 0; }

bool start(const std::string& program, const std::vector<std::string>& command, int input, int output,
           Process& process) {
  std::string line;
  for (const std::string& word : command) line.append(word).append(" ");
  STARTUPINFOA startup{};
  startup.cb = sizeof(startup);
  startup.dwFlags = STARTF_USESTDHANDLES;
  startup.hStdInput = handle_of(input);
  startup.hStdOutput = handle_of(output);
  for (const int end : {input, output}) SetHandleInformation(handle_of(end), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
  PROCESS_INFORMATION started{};
  errno = ENOENT;
  if (!CreateProcessA(program.c_str(), line.data(), nullptr, nullptr, TRUE, 0, nullptr, nullptr, &startup, &started))
    return false;
  CloseHandle(started.hThread);
  process = started.hProcess;
  return true;
}

int wait_for(Process process) {
  DWORD status = 1;
  WaitForSingleObject(process, INFINITE);
  GetExitCodeProcess(process, &status);
  CloseHandle(process);
  return static_cast<int>(status);
}

#else

using Process = pid_t;
constexpr char kPathSeparator = ':';
constexpr const char* kDefaultPath = "/bin:/usr/bin";
constexpr const char* kProgramEnding = "";
constexpr int kMayRun = X_OK;

bool open_pipe(int (&ends)[2]) {
  return pipe(ends) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 && fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
}

bool start(const std::string& program, std::vector<std::string> command, int input, int output, Process& process) {
  std::vector<char*> words(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  const int error = posix_spawn(&process, program.c_str(), &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  return error == 0;
}

int wait_for(Process process) {
  int status = -1;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) continue;
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

#endif

// The system's own search takes in the current folder: always on Windows, and elsewhere for an empty entry.
std::string find_program(const std::string& name) {
  namespace fs = std::filesystem;
  if (fs::path(name).has_parent_path()) return name;
  const char* const path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : kDefaultPath);
  for (std::string folder; std::getline(folders, folder, kPathSeparator);) {
    if (folder.size() > 1 && folder.starts_with('"') && folder.ends_with('"'))
      folder = folder.substr(1, folder.size() - 2);
    const fs::path program = fs::path(folder) / (name + kProgramEnding);
    std::error_code absent;
    if (program.is_absolute() && fs::is_regular_file(program, absent) && access(program.string().c_str(), kMayRun) == 0)
      return program.string();
  }
  errno = ENOENT;
  fail_on_file("start the program", name);
}

struct Pipe {
  enum End : uint8_t { kRead, kWrite };

  Pipe() {
    if (!open_pipe(ends)) fail_on_file("open", "a pipe");
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    shut(kRead);
    shut(kWrite);
  }
  void shut(End end) {
    if (ends[end] >= 0) close(ends[end]);
    ends[end] = -1;
  }

  int ends[2] = {-1, -1};
};

}  // namespace

int run_program(const std::vector<std::string>& command, std::string_view input,
                const std::function<void(std::string_view)>& take_output) {
  if (input.size() > kMaxInput) throw Error("the request for " + command[0] + " is too long");
  static std::mutex starting;  // so that a program that another thread starts inherits none of these pipes
  std::unique_lock lock(starting);
  Pipe to;
  Pipe from;
  if (write(to.ends[Pipe::kWrite], input.data(), static_cast<unsigned>(input.size())) < 0)
    fail_on_file("write", "a pipe");
  to.shut(Pipe::kWrite);
  Process process{};
  if (!start(find_program(command[0]), command, to.ends[Pipe::kRead], from.ends[Pipe::kWrite], process)) {
    fail_on_file("start the program", command[0]);
  }
  from.shut(Pipe::kWrite);
  to.shut(Pipe::kRead);
  lock.unlock();
  try {
    char chunk[1 << 16];
    while (const auto size = read(from.ends[Pipe::kRead], chunk, sizeof(chunk))) {
      if (size > 0) take_output({chunk, static_cast<size_t>(size)});
      if (size < 0 && errno != EINTR) fail_on_file("read from", command[0]);
    }
  } catch (...) {
    from.shut(Pipe::kRead);  // which ends the program at its next write
    wait_for(process);
    throw;
  }
  return wait_for(process);
}

}  // namespace nf
