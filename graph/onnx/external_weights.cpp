#include "graph/onnx/external_weights.hpp"

#include <algorithm>

#include "graph/error.hpp"

namespace stagewise {
namespace {

namespace fs = std::filesystem;

bool is_within(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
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
  // In Hugging Face's cache the model and its weights are both links into one folder of blobs.
  if (!is_within(file, folder) && file.parent_path() != fs::canonical(model).parent_path()) {
    fail("it is a link that leads outside the model's folder");
  }
  return file;
}

}  // namespace

std::shared_ptr<const MappedFile> ExternalWeights::open(const std::string& location) {
  std::shared_ptr<const MappedFile>& file = files_[location];
  if (!file) {
    file = with_context([&] { return fmt::format("external weights file {}: ", quote(location)); },
                        [&] { return std::make_shared<MappedFile>(locate(model_, location)); });
  }
  return file;
}

}  // namespace stagewise
