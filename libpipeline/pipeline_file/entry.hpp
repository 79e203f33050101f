#pragma once

#include <filesystem>
#include <limits>
#include <memory>
#include <vector>

#include "graph/base/error.hpp"

namespace stagewise {

/// A value in a YAML file, which knows its place there. Asking for it as what it is not throws an
/// error that gives the file and the line.
struct Entry {
  enum class Kind : std::uint8_t { Empty, Text, List, Map };

  /// `entries_left` is shared by all files of a pipeline.
  static Entry read(const std::filesystem::path& path, int& entries_left);

  static Entry of(std::string text) { return {.kind = Kind::Text, .value = std::move(text)}; }
  /// Makes this a map or a list, and adds to it.
  void set(std::string name, Entry child);
  void append(Entry child);
  /// Leaves out a map or a list that has nothing in it.
  void set_unless_empty(std::string name, Entry child);
  std::string to_yaml() const;

  /// `a.yaml: line 7: `
  std::string origin() const;
  [[noreturn]] void refuse(const std::string& cause) const;
  /// Runs `work`, and puts this place before what it throws.
  template <typename Work>
  decltype(auto) blame(const Work& work) const {
    return with_context([&] { return origin() + (key.empty() ? "" : printable(key) + ": "); },
                        work);
  }

  /// What `parse` makes of its text.
  auto parsed(const auto& parse) const {
    return blame([&, &written = text()] { return parse(written); });
  }

  const std::string& text() const;
  bool flag() const;
  double number() const;
  std::int64_t integer(std::int64_t least = 0,
                       std::int64_t most = std::numeric_limits<int>::max()) const;
  std::size_t choice(const std::vector<std::string>& choices) const;
  /// For the version of a file's format. Throws if it is above `newest`.
  void check_version(int newest) const;
  /// Relative to its file.
  std::filesystem::path path() const { return folder() / text(); }
  std::filesystem::path folder() const { return file->parent_path(); }

  /// A single value stands for a list of one, and an empty one for none.
  std::vector<Entry> list() const;
  std::vector<std::string> texts() const;
  /// Each has its `key`.
  const std::vector<Entry>& map() const;
  /// Throws for any other key, so that none is ignored for a slip of the pen.
  void allow(const std::vector<std::string>& keys) const;
  /// Null if it is missing.
  const Entry* find(std::string_view name) const;
  const Entry& at(std::string_view name) const;
  /// The flag under that key; false if it is missing.
  bool is_set(std::string_view name) const;
  /// An empty entry if it is missing.
  const Entry& operator[](std::string_view name) const;

  Kind kind = Kind::Empty;
  /// Its own in a map, and its list's in a list.
  std::string key;
  std::string value;
  std::vector<Entry> children;
  std::shared_ptr<const std::filesystem::path> file;
  int line = 1;
};

}  // namespace stagewise
