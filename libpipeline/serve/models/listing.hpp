#pragma once

#include <map>
#include <optional>

#include "libpipeline/serve/models/config.hpp"

/// Finding the versions of models among files, without loading any.
namespace stagewise::serve {

/// Stands for the one version of a model that has no numbered folders.
inline constexpr std::int64_t unnumbered = -1;

struct VersionFiles {
  bool operator==(const VersionFiles&) const = default;

  /// A model's file, or its folder.
  std::filesystem::path path;
  /// Changes when any of its files does, or the model's config.pbtxt.
  std::size_t fingerprint = 0;
};

/// A model as its files are now.
struct Listing {
  bool operator==(const Listing&) const = default;

  /// The highest first.
  std::map<std::int64_t, VersionFiles, std::greater<>> versions = {};
  /// Empty if there is none.
  std::filesystem::path config = {};
  /// Why no version can be loaded.
  std::string problem = {};
};

/// `path` is a model's file or folder, or a folder of numbered versions. If `root` is given, a link
/// that leads out of it is a problem.
Listing list_model(const std::filesystem::path& path, const std::filesystem::path& root = {});

/// By the models' names: all, or `only` that one. Throws if the folder cannot be read.
std::map<std::string, Listing> list_repository(const std::filesystem::path& root,
                                               const std::optional<std::string>& only = {});

/// The name of a model that is given none: its folder's, or its file's without the ending.
std::string default_name(const std::filesystem::path& path);

}  // namespace stagewise::serve
