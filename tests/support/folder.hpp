#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include <stagewise/tensor.hpp>

namespace stagewise::test {

/// A new, empty folder, which is removed with this object. scripts/fuzz has its files kept as
/// seeds.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// Makes the folders above it too, and returns `path`.
std::filesystem::path write_file(const std::filesystem::path& path, std::string_view contents);
std::string read_file(const std::filesystem::path& path);

/// Sorted, hidden ones included.
std::vector<std::string> names_in(const std::filesystem::path& folder);

inline std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

/// The contents of a .npy file.
std::string npy_of(const Tensor& tensor);
Tensor read_npy(const std::filesystem::path& path);
Tensors read_npz(const std::filesystem::path& path);

}  // namespace stagewise::test
