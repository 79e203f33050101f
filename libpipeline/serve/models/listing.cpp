#include "libpipeline/serve/models/listing.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <charconv>

#include "graph/base/limits.hpp"
#include "graph/base/mapped_file.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/io/bytes.hpp"
#include "libpipeline/pipeline_file/pipeline_file.hpp"

namespace stagewise::serve {
namespace {

namespace fs = std::filesystem;

/// Sorted, and without hidden ones, which is what files are called while tools copy them.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (!entry.path().filename().string().starts_with('.')) {
      entries.push_back(entry.path());
    }
  }
  if (error) {
    fail("{}: {}", printable(folder.string()), error.message());
  }
  std::ranges::sort(entries);
  return entries;
}

bool is_folder(const fs::path& path) {
  std::error_code missing;
  return is_directory(path, missing);
}

class Fingerprinter {
 public:
  explicit Fingerprinter(fs::path root) : root_(std::move(root)) {}

  /// Of the files, and of those a few folders deep within the folders.
  std::size_t of(const std::vector<fs::path>& paths) const {
    constexpr int depth = 3;
    std::string facts;
    for (const fs::path& path : paths) {
      describe(path, depth, facts);
    }
    return std::hash<std::string>()(facts);
  }

  void require_inside(const fs::path& path) const {
    if (!root_.empty() && *weakly_canonical(path).lexically_relative(root_).begin() == "..") {
      fail("{} is a link that leads out of the repository", printable(path.string()));
    }
  }

 private:
  void describe(const fs::path& path, int depth, std::string& facts) const {
    struct stat file {};
    if (path.empty() || stat(path.c_str(), &file) != 0) {
      return;
    }
    require_inside(path);
    if (!S_ISDIR(file.st_mode)) {
      facts += fmt::format("{} {} {} {}.{}\n", path.string(), file.st_ino, file.st_size,
                           file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
    } else if (depth > 0) {
      for (const fs::path& entry : entries_of(path)) {
        describe(entry, depth - 1, facts);
      }
    }
  }

  fs::path root_;
};

/// A file with those beside it that belong to it: a model's weights, or what a pipeline names.
std::vector<fs::path> with_companions(const fs::path& file) {
  std::string text;
  if (is_pipeline_file(file)) {
    text = io::as_text(with_context(naming(file), [&] { return MappedFile(file); }).bytes())
               .substr(0, limits::pipeline_file_bytes);
  }
  std::vector<fs::path> files = entries_of(absolute(file).parent_path());
  std::erase_if(files, [&](const fs::path& other) {
    const std::string name = other.filename();
    return !name.starts_with(file.filename().string()) && text.find(name) == std::string::npos;
  });
  return files;
}

std::optional<std::int64_t> version_in(const std::string& name) {
  std::int64_t number = 0;
  std::from_chars(name.data(), name.data() + name.size(), number);
  return number >= 0 && std::to_string(number) == name ? std::optional(number) : std::nullopt;
}

}  // namespace

Listing list_model(const fs::path& path, const fs::path& root) try {
  const Fingerprinter fingerprinter(root);
  fingerprinter.require_inside(path);
  if (!is_folder(path)) {
    // Only a repository is watched, so nothing else needs the folder around it to be readable.
    return {{{unnumbered,
              {path, fingerprinter.of(root.empty() ? std::vector{path} : with_companions(path))}}}};
  }
  Listing listing;
  listing.config = exists(path / "config.pbtxt") ? path / "config.pbtxt" : fs::path();
  for (const fs::path& entry : entries_of(path)) {
    if (const auto version = version_in(entry.filename()); version && is_folder(entry)) {
      listing.versions[*version] = {entry, fingerprinter.of({entry, listing.config})};
    }
  }
  if (listing.versions.empty()) {
    listing.versions[unnumbered] = {path, fingerprinter.of({path})};
  }
  return listing;
} catch (const std::exception& error) {
  return {.problem = error.what()};
}

std::map<std::string, Listing> list_repository(const fs::path& root,
                                               const std::optional<std::string>& only) {
  std::map<std::string, Listing> listings;
  for (const fs::path& entry : entries_of(root)) {
    if (!is_folder(entry) && !is_pipeline_file(entry) &&
        lower_case(entry.extension().string()) != ".onnx") {
      continue;
    }
    const std::string name = default_name(entry);
    if (only && name != *only) {
      continue;
    }
    listings[name] =
        listings.contains(name)
            ? Listing{.problem = fmt::format("the repository has {} and another model of that name",
                                             quote(entry.filename().string()))}
            : list_model(entry, canonical(root));
  }
  return listings;
}

std::string default_name(const fs::path& path) {
  const fs::path folder = (absolute(path) / "").lexically_normal().parent_path();
  return legible((is_folder(path) ? folder.filename() : path.stem()).string());
}

}  // namespace stagewise::serve
