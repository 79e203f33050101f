#pragma once

#include <set>

#include "libpipeline/planning/cutting.hpp"

namespace stagewise {

/// A model's costs on this machine, by the names of the tensors that its kernels make.
struct Measurements {
  using ByTensor = std::map<std::string, double>;

  /// Many operations that ran as one kernel of another engine, while `backend` was measured.
  struct Lump {
    std::size_t backend;
    std::set<std::string> nodes;
    double seconds;
  };

  /// For each backend, what a request spends on one thread while all threads are busy. A kernel's
  /// time is under its first named output.
  std::vector<ByTensor> seconds;
  /// The mean size of each tensor, and of the inputs.
  ByTensor bytes;
  /// As in `MeasuredRow`.
  double serial_share = 0;
  /// Their times are not among `seconds`.
  std::vector<Lump> lumps;
  Tuning tuning;
};

/// Streams the requests through the model for about `seconds` on each backend, which comes first in
/// the order of preference meanwhile.
Measurements measure(const std::filesystem::path& model, const Cutting& cutting,
                     const Backends& backends, const Options& options,
                     const std::vector<Tensors>& requests, double seconds);

}  // namespace stagewise
