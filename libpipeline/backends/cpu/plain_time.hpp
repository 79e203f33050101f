#pragma once

#include "graph/ir/graph.hpp"

/// Telling a user when the cpu backend lacks kernels for much of a model.
namespace stagewise {

/// Adds up what a typical request is expected to take in the subgraphs of one model.
class PlainTime {
 public:
  void add(const Graph& subgraph);
  /// A sentence that names the operators, if the plain evaluation takes more than a fifth of the
  /// time, and enough of it to matter.
  std::optional<std::string> warning() const;

 private:
  double tuned_seconds_ = 0;
  /// By operator and type, as in "Conv on float64".
  std::map<std::string, double> plain_seconds_;
};

}  // namespace stagewise
