#include "actors/worker/weight_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"
#include "graph/base/non_copyable.hpp"
#include "graph/tensor/memory.hpp"
#include "graph/tensor/shape.hpp"

namespace stagewise::cluster {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t hash_digits = 32;
constexpr std::string_view ending = ".block";

/// Drafts count too, so that those of a killed worker go in their turn.
bool is_ours(const std::string& name) {
  return name.find_first_not_of("0123456789abcdef") == hash_digits &&
         name.compare(hash_digits, ending.size(), ending) == 0;
}

std::optional<Blob> map_checked(const fs::path& file, const BlobKey& key) try {
  const auto mapped = std::make_shared<const MappedFile>(file);
  if (BlobKey::of(mapped->bytes()) != key) {
    return std::nullopt;
  }
  MappedFile::evict(mapped->bytes());
  return Blob{mapped, mapped->bytes()};
} catch (const Error&) {
  return std::nullopt;
}

/// A file under a name of its own, with its space reserved, that is gone unless it is renamed.
class Draft : NonCopyable {
 public:
  Draft(const fs::path& file, std::uint64_t size)
      : path_(file.string() + ".XXXXXX"),
        descriptor_(mkostemp(path_.data(), O_CLOEXEC)),
        is_usable_(descriptor_ >= 0 &&
                   posix_fallocate(descriptor_, 0, static_cast<off_t>(size)) == 0) {}
  ~Draft() {
    if (descriptor_ >= 0) {
      close(descriptor_);
      unlink(path_.c_str());
    }
  }

  bool is_usable() const { return is_usable_; }
  const std::string& path() const { return path_; }
  /// Leads to it even if another worker has evicted it meanwhile.
  std::string open_path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

  void append(std::span<const std::byte> bytes) const {
    if (write(descriptor_, bytes.data(), bytes.size()) != std::ssize(bytes)) {
      fail("cannot write {}: {}", printable(path_), std::generic_category().message(errno));
    }
  }

 private:
  std::string path_;
  int descriptor_;
  bool is_usable_;
};

template <typename Append>
void receive(const BlobKey& key, const WeightCache::Source& source, const Append& append) {
  for (std::uint64_t size = 0; size < key.size;) {
    const std::span<const std::byte> bytes = source();
    if (bytes.empty() || bytes.size() > key.size - size) {
      fail("the coordinator no longer has the weights");
    }
    append(bytes, size);
    size += bytes.size();
  }
}

[[noreturn]] void fail_on_damage() {
  fail("weights arrived damaged; their file may have changed since the pipeline was loaded");
}

}  // namespace

WeightCache::WeightCache(fs::path folder, std::int64_t limit)
    : folder_(std::move(folder)), limit_(limit) {
  if (limit_ == 0) {
    return;
  }
  std::error_code error;
  if (fs::create_directories(folder_, error)) {
    fs::permissions(folder_, fs::perms::owner_all, error);
  }
  if (!error && access(folder_.c_str(), R_OK | W_OK | X_OK) != 0) {
    error.assign(errno, std::generic_category());
  }
  if (error) {
    fail("cannot keep weights in {}: {}", printable(folder_.string()), error.message());
  }
  make_room(0);
}

std::int64_t WeightCache::footprint(std::uint64_t bytes) {
  return round_up(static_cast<std::int64_t>(bytes), 4096);
}

fs::path WeightCache::path_of(const BlobKey& key) const {
  return folder_ / fmt::format("{:016x}{:016x}{}", key.high, key.low, ending);
}

bool WeightCache::touch(const BlobKey& key) const {
  return limit_ > 0 && utimensat(AT_FDCWD, path_of(key).c_str(), nullptr, 0) == 0;
}

std::optional<Blob> WeightCache::find(const BlobKey& key) const {
  return limit_ > 0 ? map_checked(path_of(key), key) : std::nullopt;
}

std::int64_t WeightCache::make_room(std::int64_t bytes) const {
  std::vector<std::tuple<std::time_t, long, std::int64_t, std::string>> files;
  std::int64_t used = 0;
  // Files may come and go meanwhile.
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error); limit_ > 0 && entry != end(entry);
       entry.increment(error)) {
    struct stat status {};
    if (is_ours(entry->path().filename()) && stat(entry->path().c_str(), &status) == 0 &&
        S_ISREG(status.st_mode)) {
      used += footprint(status.st_size);
      files.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, footprint(status.st_size),
                         entry->path());
    }
  }
  std::ranges::sort(files);
  for (const auto& [seconds, nanoseconds, size, file] : files) {
    if (bytes > limit_ - used) {
      fs::remove(file, error);
      used -= error ? 0 : size;
    }
  }
  return std::max<std::int64_t>(limit_ - used, 0);
}

Blob WeightCache::store(const BlobKey& key, std::int64_t& room, const Source& source) const {
  if (footprint(key.size) <= room) {
    if (const Draft draft(path_of(key), key.size); draft.is_usable()) {
      room -= footprint(key.size);
      receive(key, source, [&](auto bytes, std::uint64_t) { draft.append(bytes); });
      const std::optional<Blob> blob = map_checked(draft.open_path(), key);
      if (!blob) {
        fail_on_damage();
      }
      std::error_code ignored;
      fs::rename(draft.path(), path_of(key), ignored);
      return *blob;
    }
  }
  const std::shared_ptr<std::byte> memory = allocate_bytes(key.size);
  receive(key, source, [&](auto bytes, std::uint64_t offset) {
    std::ranges::copy(bytes, memory.get() + offset);
  });
  Blob blob{memory, {memory.get(), key.size}};
  if (BlobKey::of(blob.bytes) != key) {
    fail_on_damage();
  }
  return blob;
}

}  // namespace stagewise::cluster
