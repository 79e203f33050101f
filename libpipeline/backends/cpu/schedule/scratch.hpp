#pragma once

#include <cstdint>

#include "graph/base/non_copyable.hpp"

namespace stagewise::cpu {

/// Uninitialised floats for a short while. They come from blocks that the calling thread keeps, and
/// so are likely in its core's cache. Other threads may use them too.
class Scratch : NonCopyable {
 public:
  explicit Scratch(std::int64_t floats);
  ~Scratch();

  float* data() const { return data_; }

 private:
  float* data_;
};

}  // namespace stagewise::cpu
