#pragma once

#include <sys/types.h>

#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {

struct Finished {
  int status;
  std::string output;
  std::string errors;
};

/// The program, running in a folder. Its standard input is a pipe.
class Process {
 public:
  /// `error_path` is where standard error goes in place of being returned.
  Process(const std::filesystem::path& folder, std::vector<std::string> words,
          const std::string& error_path = "", const std::string& program = STAGEWISE_PROGRAM);

  void write(std::string_view bytes) const;
  /// Waits until it has printed that many lines.
  void wait_for_lines(int count) const;
  void interrupt() const;
  /// Ends its input, unless it is to end by itself, and waits for it.
  Finished finish(bool ends_input = true) const;

 private:
  Folder logs_;
  pid_t child_ = 0;
  int input_ = -1;
};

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
};

}  // namespace stagewise::test
