#include "tests/support/folder.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "graph/error.hpp"
#include "graph/mapped_file.hpp"
#include "libpipeline/io/npy.hpp"
#include "libpipeline/io/npz.hpp"

namespace stagewise::test {

namespace fs = std::filesystem;

Folder::Folder() {
  std::string pattern = fs::temp_directory_path() / "stagewise-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    fail("cannot make a temporary folder");
  }
  path_ = pattern;
}

Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path write_file(const fs::path& path, std::string_view contents) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

std::string read_file(const fs::path& path) {
  return std::string(io::as_text(MappedFile(path).bytes()));
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::string npy_of(const Tensor& tensor) {
  return io::npy_header(tensor) + std::string(io::as_text(tensor.bytes()));
}

Tensors read_npz(const fs::path& path) {
  return io::decode_npz(MappedFile(path).bytes());
}

}  // namespace stagewise::test
