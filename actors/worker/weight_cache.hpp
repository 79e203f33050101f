#pragma once

#include <filesystem>
#include <optional>

#include "actors/wire/portable_program.hpp"

namespace stagewise::cluster {

/// Blobs on disk, each in a file that is named for its contents. Those used longest ago make way.
/// Any number of threads and processes may share a folder, in which it touches only its own files.
class WeightCache {
 public:
  /// Gives the next bytes of a blob, which stay valid until it is called again.
  using Source = std::function<std::span<const std::byte>()>;

  /// With a limit of 0 it has no folder, and otherwise it throws unless it can write there.
  WeightCache(std::filesystem::path folder, std::int64_t limit);

  /// Counts the blob as just used. False if it has no file.
  bool touch(const BlobKey& key) const;
  /// The blob, mapped; nothing if it is missing or damaged.
  std::optional<Blob> find(const BlobKey& key) const;

  /// Removes files until that many bytes fit, or none is left. Returns how many do. It reads the
  /// whole folder.
  std::int64_t make_room(std::int64_t bytes) const;

  /// The blob, from its file if it takes no more than `room`, which shrinks by that, and if the
  /// disk has space; or else in memory. Throws unless the bytes are those that `key` names.
  Blob store(const BlobKey& key, std::int64_t& room, const Source& source) const;

  /// What a blob takes on disk.
  static std::int64_t footprint(std::uint64_t bytes);

 private:
  std::filesystem::path path_of(const BlobKey& key) const;

  std::filesystem::path folder_;
  std::int64_t limit_;
};

}  // namespace stagewise::cluster
