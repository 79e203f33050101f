#pragma once

#include "actors/request/topology.hpp"

namespace stagewise {

/// The buffers that a caller has given for some of a request's outputs.
struct OutputBinding {
  /// Throws if one shares memory with an input or with another.
  void require_apart_from(const Tensors& inputs) const;

  /// For each output port of the stage, the buffer that it may write to, if any. Empty for none.
  std::vector<Tensor> destinations(const Topology& topology, SubgraphIndex stage) const;

  /// Puts each buffer in place of its result, which it copies unless that is there already. Throws
  /// for one of another shape.
  void deliver(Tensors& results) const;

  Tensors buffers;
  /// False where a stage may still be running after the caller has been answered. Then only
  /// `deliver` writes to the buffers.
  bool is_direct = true;
};

}  // namespace stagewise
