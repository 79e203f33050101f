#include "tests/support/folder.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"
#include "libpipeline/io/npy.hpp"
#include "libpipeline/io/npz.hpp"

namespace stagewise::test {

namespace fs = std::filesystem;

namespace {

/// Copies the small files that a fuzzer can start from, each into that one's folder.
void keep_seeds(const fs::path& folder, const fs::path& seeds) {
  const std::map<fs::path, std::string> targets{{".npy", "arrays"},
                                                {".npz", "arrays"},
                                                {".onnx", "model"},
                                                {".yaml", "pipeline"},
                                                {".json", "plan"},
                                                {".wire", "wire"},
                                                {".jsonl", "media"},
                                                {".txt", "media"},
                                                {".request", "request"},
                                                {".jinja", "template"},
                                                {".safetensors", "checkpoint"},
                                                {"config.json", "checkpoint"},
                                                {"tokenizer.json", "tokenizer"}};
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, ignored)) {
    const fs::path name = entry.path().filename();
    const auto target = targets.find(targets.contains(name) ? name : name.extension());
    if (target != targets.end() && entry.file_size(ignored) <= 8192) {
      const std::string contents = read_file(entry);
      write_file(seeds / target->second / std::to_string(std::hash<std::string>()(contents)),
                 contents);
    }
  }
}

}  // namespace

Folder::Folder() {
  std::string pattern = fs::temp_directory_path() / "stagewise-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    fail("cannot make a temporary folder");
  }
  path_ = pattern;
}

Folder::~Folder() {
  if (const char* const seeds = std::getenv("STAGEWISE_SEEDS")) {
    keep_seeds(path_, seeds);
  }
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
  const io::NpyFile file(tensor);
  return file.header + std::string(io::as_text(file.elements.bytes()));
}

Tensor read_npy(const fs::path& path) {
  return io::decode_npy(bytes_of(read_file(path)));
}

Tensors read_npz(const fs::path& path) {
  return io::decode_npz(MappedFile(path).bytes());
}

}  // namespace stagewise::test
