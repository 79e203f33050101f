#include "libpipeline/backends/segment.hpp"

#include <algorithm>

namespace stagewise {
namespace {

/// Also marks the segment's inputs as read later.
void find_ports(const Graph& graph, Segment& segment, Table<OperandIndex, bool>& is_read_later) {
  segment.inputs = graph.inputs_of(segment.operations);
  for (const OperationIndex index : segment.operations) {
    std::ranges::copy_if(graph.operations[index].outputs, std::back_inserter(segment.outputs),
                         [&](OperandIndex output) -> bool { return is_read_later[output]; });
  }
  for (const OperandIndex input : segment.inputs) {
    if (!is_read_later[input]) {
      segment.last_read.push_back(input);
      is_read_later[input] = true;
    }
  }
}

}  // namespace

std::vector<Segment> segments_of(const Graph& graph,
                                 std::vector<std::vector<OperationIndex>> parts) {
  std::vector<Segment> segments(parts.size());
  // From the last to the first, so that each knows what is read after it.
  Table<OperandIndex, bool> is_read_later = Links(graph).is_output;
  for (std::size_t part = parts.size(); part-- > 0;) {
    segments[part].operations = std::move(parts[part]);
    find_ports(graph, segments[part], is_read_later);
  }
  return segments;
}

}  // namespace stagewise
