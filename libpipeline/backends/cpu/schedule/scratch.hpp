#pragma once

#include <cstdint>
#include <memory>

namespace stagewise::cpu {

/// Uninitialised floats for a short while. They come from blocks that the calling thread keeps, and
/// so are likely in its core's cache. Other threads may use them too.
class Scratch {
 public:
  explicit Scratch(std::int64_t floats);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  float* data() const { return data_; }

 private:
  float* data_;
};

}  // namespace stagewise::cpu
