#include "libpipeline/checkpoint/cache.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "graph/base/at_exit.hpp"
#include "graph/base/error.hpp"

namespace stagewise::checkpoint {
namespace {

namespace fs = std::filesystem;

void require_written(int error_number, const fs::path& path) {
  if (error_number != 0) {
    fail_with_errno(error_number, "cannot write " + printable(path.string()));
  }
}

/// Without this, a loss of power could leave a file with its name but not its contents.
void sync_to_disk(const fs::path& file) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  require_written(descriptor < 0 ? errno : 0, file);
  const AtExit closing([&] { close(descriptor); });
  require_written(fsync(descriptor) != 0 ? errno : 0, file);
}

bool has_all(const fs::path& folder, std::span<const std::string_view> files) {
  std::error_code ignored;
  return std::ranges::all_of(
      files, [&](std::string_view file) { return is_regular_file(folder / file, ignored); });
}

}  // namespace

fs::path find_or_fill(const fs::path& cache, const std::string& name,
                      std::span<const std::string_view> files,
                      const std::function<void(const fs::path&)>& fill) {
  fs::path entry = cache / name;
  if (has_all(entry, files)) {
    return entry;
  }
  std::error_code error;
  create_directories(cache, error);
  require_written(error.value(), cache);

  // The system lets go of the lock when its holder ends, in whatever way.
  const fs::path lock_file = cache / ".lock";
  const int lock = open(lock_file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  require_written(lock < 0 ? errno : 0, lock_file);
  const AtExit unlocking([&] { close(lock); });
  while (flock(lock, LOCK_EX) != 0) {
    require_written(errno == EINTR ? 0 : errno, lock_file);
  }
  if (has_all(entry, files)) {
    return entry;
  }

  // Only the lock's holder writes here, so anything that is there was left by one that was killed.
  const fs::path partial = cache / ".partial";
  for (const fs::path& stale : {partial, entry}) {
    remove_all(stale, error);
    require_written(error.value(), stale);
  }
  const AtExit clearing([&] { remove_all(partial, error); });
  create_directory(partial, error);
  require_written(error.value(), partial);
  fill(partial);
  for (const std::string_view file : files) {
    sync_to_disk(partial / file);
  }
  rename(partial, entry, error);
  require_written(error.value(), entry);
  return entry;
}

}  // namespace stagewise::checkpoint
