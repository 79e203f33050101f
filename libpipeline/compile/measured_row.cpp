#include "libpipeline/compile/measured_row.hpp"

#include <algorithm>
#include <numeric>

#include "graph/backend/profile.hpp"
#include "graph/partition/typical_shapes.hpp"

namespace stagewise {
namespace {

double weights_inside(const Operation& operation) {
  double bytes = 0;
  for (const auto& [attribute, body] : operation.bodies()) {
    bytes += static_cast<double>(weight_bytes_of(*body));
    for (const Operation& inner : body->operations) {
      bytes += weights_inside(inner);
    }
  }
  return bytes;
}

void add_operation(const Graph& graph, const Operation& operation, const Backends& backends,
                   const Measurements& measured, MeasuredUnit& unit) {
  unit.weight_bytes += weights_kept_for(graph, operation, backends, measured.tuning);
  for (std::size_t backend = 0; backend < backends.size(); ++backend) {
    const Measurements::ByTensor& times = measured.seconds[backend];
    for (const OperandIndex output : operation.outputs) {
      const auto found = times.find(graph.names[output]);
      unit.seconds[backend] += found != times.end() ? found->second : 0;
    }
  }
}

/// A backend that times a whole subgraph as one kernel has that time shared out among the units, in
/// the proportions of their estimates.
void share_out(const Graph& graph, const Row& row, const Measurements::Lump& lump,
               MeasuredRow& result) {
  std::set<std::size_t> units;
  for (const OperationIndex index : graph.operations.indices()) {
    if (lump.nodes.contains(graph.operations[index].name)) {
      units.insert(row.unit_of[index]);
    }
  }
  const auto weight_of = [&](std::size_t unit) { return row.units[unit].cost + 1e-9; };
  const auto total = sum_of<double>(units, [&](std::size_t unit) { return weight_of(unit); });
  for (const std::size_t unit : units) {
    result.units[unit].seconds[lump.backend] += lump.seconds * weight_of(unit) / total;
  }
}

/// For each unit, the bytes of the inputs that later ones read, and of the results made so far that
/// none does.
std::vector<double> carried_ports(const Graph& graph, const Links& links, const Row& row,
                                  const ByteCounts& bytes) {
  const auto last_use = [&](OperandIndex operand) {
    std::size_t unit = links.producer[operand] ? row.unit_of[links.producer[operand]] : 0;
    for (const OperationIndex consumer : links.consumers[operand]) {
      unit = std::max(unit, row.unit_of[consumer]);
    }
    return unit;
  };
  std::vector<double> carried(row.units.size());
  for (const OperandIndex input : graph.inputs) {
    carried[0] += bytes[input];
    carried[last_use(input)] -= bytes[input];
  }
  for (const OperandIndex output : graph.outputs) {
    carried[graph.constant(output) != nullptr ? carried.size() - 1 : last_use(output)] +=
        bytes[output];
  }
  std::partial_sum(carried.begin(), carried.end(), carried.begin());
  return carried;
}

}  // namespace

double weights_kept_for(const Graph& graph, const Operation& operation, const Backends& backends,
                        const Tuning& tuning) {
  std::int64_t bytes = 0;
  for (const auto& backend : backends) {
    bytes = std::max(bytes, backend->derived_bytes(graph, operation, tuning));
  }
  for (const OperandIndex input : operation.reads()) {
    const Tensor* const weight = graph.constant(input);
    bytes += weight != nullptr ? std::ssize(weight->bytes()) : 0;
  }
  return static_cast<double>(bytes) + weights_inside(operation);
}

MeasuredRow measured_row(const Graph& graph, const Row& row, const Backends& backends,
                         const Measurements& measured) {
  ByteCounts bytes = bytes_of(typical_facts(graph));
  for (const OperandIndex operand : graph.names.indices()) {
    const auto found = measured.bytes.find(graph.names[operand]);
    bytes[operand] = found != measured.bytes.end() ? found->second : bytes[operand];
  }
  MeasuredRow result{.serial_share = measured.serial_share};
  result.units.assign(row.units.size(), {std::vector<double>(backends.size())});
  for (const OperationIndex index : graph.operations.indices()) {
    add_operation(graph, graph.operations[index], backends, measured,
                  result.units[row.unit_of[index]]);
  }
  for (const Measurements::Lump& lump : measured.lumps) {
    share_out(graph, row, lump, result);
  }
  for (const OperandIndex input : graph.inputs) {
    result.input_bytes += bytes[input];
  }
  const Links links(graph);
  const std::vector<double> crossing = crossing_bytes(links, row, bytes);
  const std::vector<double> carried = carried_ports(graph, links, row, bytes);
  for (std::size_t index = 0; index < row.units.size(); ++index) {
    MeasuredUnit& unit = result.units[index];
    unit.bytes_after = crossing[index] + carried[index];
    unit.live_bytes = result.bytes_before(index) + unit.bytes_after;
    unit.must_cut_after = row.units[index].must_cut_after;
  }
  return result;
}

}  // namespace stagewise
