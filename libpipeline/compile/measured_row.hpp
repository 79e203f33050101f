#pragma once

#include <set>

#include "graph/hosts/cluster.hpp"
#include "graph/partition/row.hpp"

/// Putting measured costs on the planner's row.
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

/// The bytes of its weights, on the backend that makes the most of them. One that several
/// operations read counts for each, since each packs its own copy.
double weights_kept_for(const Graph& graph, const Operation& operation, const Backends& backends,
                        const Tuning& tuning);

/// The row's units with their measured times, sizes and weights. Inputs count as passing through
/// every stage up to their last reader, and results through all that follow their maker.
MeasuredRow measured_row(const Graph& graph, const Row& row, const Backends& backends,
                         const Measurements& measured);

}  // namespace stagewise
