// host/os/cores.h: how many cores this process may use.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace nf {

// Within the affinity mask and the container's quota.
uint32_t default_thread_count();

// The tightest CPU quota, in cores and rounded up, among this process's control groups and their parents. `root` is
// where /proc and /sys are.
std::optional<uint32_t> cpu_quota(const std::filesystem::path& root);

}  // namespace nf
