#include "graph/base/snapshots.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <optional>

#include "graph/base/error.hpp"

namespace stagewise {
namespace {

namespace fs = std::filesystem;

/// A smaller file is not worth a visit to the disk.
constexpr std::size_t least_on_disk = 1 << 20;

struct SnapshotSetting {
  /// Never destroyed: a thread may load a model while the process ends.
  static SnapshotSetting& of_process() {
    static auto* const setting = new SnapshotSetting;
    return *setting;
  }

  std::mutex mutex;
  /// Absent while no snapshots are taken.
  std::optional<fs::path> folder;
};

std::optional<fs::path> snapshot_folder() {
  const std::lock_guard lock(SnapshotSetting::of_process().mutex);
  return SnapshotSetting::of_process().folder;
}

bool lies_within(const fs::path& path, const fs::path& folder) {
  std::error_code missing;
  const fs::path real = fs::canonical(path, missing);
  return !folder.empty() && std::ranges::mismatch(folder, real).in1 == folder.end();
}

void* map_for_reading(int descriptor, std::size_t size) {
  return mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
}

bool copy_contents(const OpenFile& file, int target) {
  off_t done = 0;
  const auto rest = [&] { return file.size() - done; };
  // Where the file system can, the first call shares the blocks and copies nothing. It does not
  // reach across file systems, as the second does.
  while (rest() > 0 && (copy_file_range(file.descriptor(), &done, target, nullptr, rest(), 0) > 0 ||
                        sendfile(target, file.descriptor(), &done, rest()) > 0)) {
  }
  return rest() == 0;
}

/// Closes `target`, which is a new file or -1. A failure gives `MAP_FAILED` and sets `errno`.
void* map_copy(const OpenFile& file, int target) {
  if (target < 0) {
    return MAP_FAILED;
  }
  void* const data =
      copy_contents(file, target) ? map_for_reading(target, file.size()) : MAP_FAILED;
  const int cause = errno;
  close(target);
  errno = cause;
  return data;
}

void* map_snapshot(const OpenFile& file, const fs::path& folder) {
  void* data = MAP_FAILED;
  if (file.size() >= least_on_disk && !folder.empty()) {
    data = map_copy(file, open(folder.c_str(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600));
  }
  if (data == MAP_FAILED) {
    data = map_copy(file, memfd_create("stagewise-snapshot", MFD_CLOEXEC));
  }
  try {
    file.require_unchanged();
  } catch (const Error&) {
    if (data != MAP_FAILED) {
      munmap(data, file.size());
    }
    throw;
  }
  return data;
}

}  // namespace

void start_taking_snapshots(const fs::path& folder) {
  std::error_code unusable;  // The path is then empty.
  fs::create_directories(folder, unusable);
  const std::lock_guard lock(SnapshotSetting::of_process().mutex);
  SnapshotSetting::of_process().folder = fs::canonical(folder, unusable);
}

void stop_taking_snapshots() {
  const std::lock_guard lock(SnapshotSetting::of_process().mutex);
  SnapshotSetting::of_process().folder.reset();
}

std::span<std::byte> map_file_or_snapshot(const fs::path& path, const OpenFile& file) {
  const std::optional<fs::path> folder = snapshot_folder();
  void* const data = folder && !lies_within(path, *folder)
                         ? map_snapshot(file, *folder)
                         : map_for_reading(file.descriptor(), file.size());
  if (data == MAP_FAILED) {
    fail_with_errno(errno, "cannot read the file");
  }
  return {static_cast<std::byte*>(data), file.size()};
}

}  // namespace stagewise
