#pragma once

#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {

/// A folder with model.onnx, in which "y" is -(-x) + x, and in which the program runs.
class Workplace : public Folder {
 public:
  Workplace();

  /// A request whose elements are 0, `value` and -1.
  void save(const std::string& name, float value) const {
    write_file(*this / name, npy_of(Tensor::of<float>({1, 3}, {0, value, -1})));
  }

  /// The `value` of the request that a result file came from.
  float source_of(const std::string& name) const {
    return read_npz(*this / name).at("y").values<float>()[1] / 2;
  }

  Finished stagewise(std::vector<std::string> words, const std::string& error_path = "") const {
    return Process(path(), std::move(words), error_path).finish();
  }

  /// Under limits as `prlimit` takes them.
  Finished limited(Words limits, const Words& words) const {
    limits.push_back(Process::stagewise());
    limits.insert(limits.end(), words.begin(), words.end());
    return Process(path(), std::move(limits), "", "prlimit").finish();
  }
};

}  // namespace stagewise::test
