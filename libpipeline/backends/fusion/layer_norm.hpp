#pragma once

#include "libpipeline/backends/fusion/graph_view.hpp"

/// Finding layer normalisation, in one operation or spelled out.
namespace stagewise {

struct LayerNorm {
  std::vector<OperationIndex> operations;
  OperandIndex input;
  /// Either may be absent.
  OperandIndex scale;
  OperandIndex shift;
  /// The first of the normalised axes.
  std::int64_t axis = -1;
  float epsilon = 0;
  /// False for RMS normalisation, which leaves the mean in.
  bool centres = true;
};

/// As one operator, or spelled out as exporters do before opset 17.
std::optional<LayerNorm> find_layer_norm(const GraphView& view, OperationIndex head);

/// Likewise, as exporters do before opset 23.
std::optional<LayerNorm> find_rms_norm(const GraphView& view, OperationIndex head);

/// Whether a parameter has one number for each element of a line, and adds no axis.
bool fits_line(const Shape& parameter, const Shape& input, Sizes line);

}  // namespace stagewise
