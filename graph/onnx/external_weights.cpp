#include "graph/onnx/external_weights.hpp"

#include <algorithm>

#include "graph/base/error.hpp"

namespace stagewise {
namespace {

namespace fs = std::filesystem;

bool is_within(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

/// The folder "blobs" of Hugging Face's cache that a file lies in, directly or under two
/// hexadecimal digits; or an empty path.
fs::path blob_store_of(const fs::path& file) {
  fs::path folder = file.parent_path();
  if (const std::string name = folder.filename();
      name.size() == 2 && name.find_first_not_of("0123456789abcdef") == std::string::npos) {
    folder = folder.parent_path();
  }
  return folder.filename() == "blobs" ? folder : fs::path();
}

/// Whether two real paths are where a cache keeps the files that one folder links to. Hugging
/// Face's has small files in CACHE/models--NAME/blobs, and large ones in CACHE/blobs.
bool are_in_one_cache(const fs::path& one, const fs::path& other) {
  const auto shared_store_of = [](const fs::path& own) {
    const fs::path repository = own.parent_path();
    return repository.filename().string().find("--") != std::string::npos
               ? repository.parent_path() / "blobs"
               : fs::path();
  };
  const fs::path first = blob_store_of(one);
  const fs::path second = blob_store_of(other);
  return one.parent_path() == other.parent_path() ||
         (!first.empty() && !second.empty() &&
          (first == second || shared_store_of(first) == second ||
           shared_store_of(second) == first));
}

fs::path locate(const fs::path& model, const std::string& location) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || location.find('\0') != std::string::npos) {
    fail("that is no file name");
  }
  if (relative.is_absolute() || *relative.begin() == "..") {
    fail("it is outside the model's folder");
  }
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path());
  std::error_code error;
  fs::path file = fs::canonical(folder / relative, error);
  if (error) {
    fail("cannot find it beside the model: {}", error.message());
  }
  if (!is_within(file, folder) && !are_in_one_cache(file, fs::canonical(model))) {
    fail("it is a link that leads outside the model's folder");
  }
  return file;
}

}  // namespace

std::shared_ptr<const MappedFile> ExternalWeights::open(const std::string& location) {
  std::shared_ptr<const MappedFile>& file = files_[location];
  if (!file) {
    file = within("external weights file", location,
                  [&] { return std::make_shared<MappedFile>(locate(model_, location)); });
  }
  return file;
}

}  // namespace stagewise
