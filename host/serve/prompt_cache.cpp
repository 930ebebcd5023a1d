// host/serve/prompt_cache.cpp: restores the common prefix, runs the rest, and saves the result.
#include "host/serve/prompt_cache.h"

#include <filesystem>
#include <vector>

#include "host/os/deferred_failure.h"
#include "host/os/files.h"
#include "host/os/permissions.h"
#include "runtime/sequence/saved_state.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

// A cache that was made read-only is somebody's to share.
void make_private(const std::string& path) {
  std::error_code not_ours;
  if ((fs::status(path, not_ours).permissions() & fs::perms::owner_write) == fs::perms::none) return;
  fs::permissions(path, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove, not_ours);
}

void save_to(OutputFile& file, nf_context& context) {
  std::vector<uint8_t> buffer(32 * SavedState::kPieceBytes);
  DeferredFailure failure;
  check_api(context.find_fingerprint());
  check_api(SavedState(context.sequence, context.fingerprint).save(buffer, [&](Bytes bytes) {
    failure.attempt([&] { file.write(bytes); });
  }));
  failure.rethrow();
}

}  // namespace

uint32_t evaluate_cached(const Session& session, Span<const Token> prompt, const std::string& path) {
  if (path == "-") throw Error("a prompt cache is read and then replaced, so it must be a file, not -");
  const Sequence& sequence = session.sequence();
  std::error_code absent;
  if (fs::exists(path, absent) && (fs::file_size(path, absent) != 0 || absent)) {
    const InputPermissions apart;  // all that it gives is the prompt, which has its own permissions
    const MappedFile file(path);
    try {
      call_api(nf_restore, session.handle(), file.bytes().data(), file.bytes().size(),
               static_cast<uint32_t>(prompt.size()));
    } catch (const ApiError& failure) {
      throw Error(printable(path) + ": " + failure.what() + "; name another file for the cache, or remove this one");
    }
    make_private(path);
  }
  uint32_t shared = 0;
  while (shared < min<size_t>(sequence.size(), prompt.size()) && sequence.tokens()[shared] == prompt[shared] &&
         sequence.origins()[shared] == Origin::kPrompt) {
    ++shared;
  }
  call_api(nf_rewind, session.handle(), shared);
  // A model with windows or recurrent layers may have gone back further, to a checkpoint. The last token always runs.
  const uint32_t reused = sequence.cached() + 1 >= shared ? shared : sequence.cached();
  if (shared == prompt.size()) return reused;

  static_cast<void>(OutputFile(path));  // a path that cannot be written fails before the wait
  call_api(nf_evaluate, session.handle(), &prompt[shared], prompt.size() - shared, NF_PROMPT, nullptr, size_t{0});
  OutputFile file(path, IfExists::kReplace, Readers::kOwner);
  save_to(file, *session.handle());
  file.commit();
  return reused;
}

}  // namespace nf
