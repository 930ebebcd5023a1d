// host/os/cores.cpp: reads the affinity mask, and the quotas of both versions of Linux's control groups.
#include "host/os/cores.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>

#include "host/os/thread_pool.h"

#if defined(__linux__)
#include <sched.h>
#endif

namespace nf {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

// From "<quota> <period>". No limit is "max" in version 2 and -1 in version 1.
std::optional<uint32_t> cores_of(const std::string& text) {
  char* rest = nullptr;
  const long long quota = std::strtoll(text.c_str(), &rest, 10);
  const long long period = std::strtoll(rest, nullptr, 10);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<uint32_t>(std::min<long long>((quota - 1) / period + 1, UINT32_MAX));
}

}  // namespace

std::optional<uint32_t> cpu_quota(const fs::path& root) {
  std::optional<uint32_t> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // "<id>:<controllers>:<path>"
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    for (fs::path group = fs::path(line.substr(second + 1)).relative_path();; group = group.parent_path()) {
      const fs::path folder = root / "sys/fs/cgroup" / controllers / group;
      const auto cores = cores_of(controllers.empty() ? first_line(folder / "cpu.max")
                                                      : first_line(folder / "cpu.cfs_quota_us") + " " +
                                                            first_line(folder / "cpu.cfs_period_us"));
      if (cores && (!tightest || *cores < *tightest)) tightest = cores;
      if (group.empty()) break;
    }
  }
  return tightest;
}

uint32_t default_thread_count() {
  uint32_t cores = std::thread::hardware_concurrency();
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = static_cast<uint32_t>(CPU_COUNT(&allowed));
  cores = std::min(cores, cpu_quota("/").value_or(cores));
#endif
  return std::clamp(cores, 1U, ThreadPool::kMaxThreads);
}

}  // namespace nf
