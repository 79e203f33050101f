#include "graph/partition/islands.hpp"

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/connected_components.hpp>

#include "graph/base/error.hpp"
#include "graph/partition/row.hpp"
#include "graph/partition/typical_shapes.hpp"

namespace stagewise {
namespace {

struct Island {
  double seconds_on_fallback = 0;
  double crossing_bytes = 0;
  bool has_neighbour = false;
  bool can_move = true;
};

/// For each operation, the number of its island.
std::vector<std::size_t> find_islands(const Graph& graph, const Links& links,
                                      const Placement& placement) {
  boost::adjacency_list<boost::vecS, boost::vecS, boost::undirectedS> touching(placement.size());
  for (const OperationIndex reader : placement.indices()) {
    for (const OperandIndex input : graph.operations[reader].reads()) {
      if (const OperationIndex maker = links.producer[input];
          maker && placement[maker] == placement[reader]) {
        boost::add_edge(maker.position(), reader.position(), touching);
      }
    }
  }
  std::vector<std::size_t> numbers(placement.size());
  boost::connected_components(touching, numbers.data());
  return numbers;
}

void add_borders(const Graph& graph, const Links& links, const ByteCounts& bytes,
                 const std::vector<std::size_t>& island_of, std::vector<Island>& islands) {
  for (const OperandIndex operand : graph.names.indices()) {
    const OperationIndex maker = links.producer[operand];
    std::set<std::size_t> touched;
    for (const OperationIndex reader : links.consumers[operand]) {
      touched.insert(island_of[reader.position()]);
    }
    if (maker) {
      touched.insert(island_of[maker.position()]);
    }
    const bool is_border = maker && touched.size() > 1;
    const bool is_port = links.is_output[operand] || (!maker && graph.constant(operand) == nullptr);
    for (const std::size_t number : touched) {
      islands[number].crossing_bytes += is_border || is_port ? bytes[operand] : 0;
      islands[number].has_neighbour = islands[number].has_neighbour || is_border;
    }
  }
}

}  // namespace

void return_small_islands(const Graph& graph, const Backend& fallback, Placed& placed) {
  Placement& placement = placed.placement;
  const auto has_transfers = [](const Backend* one) { return one->traits().crossing_seconds > 0; };
  if (std::ranges::none_of(placement, has_transfers)) {
    return;
  }
  const Links links(graph);
  const std::vector<std::size_t> island_of = find_islands(graph, links, placement);
  std::vector<Island> islands(placement.size());
  Placement trial = placement;
  for (const OperationIndex index : placement.indices()) {
    const bool can_move =
        !placed.is_pinned[index] && !refusal(fallback, graph, graph.operations[index]);
    trial[index] = can_move ? &fallback : trial[index];
    islands[island_of[index.position()]].can_move &= can_move;
  }
  const Facts typical = typical_facts(graph);
  for (const FusionGroup& group : groups_on(fallback, graph, trial, typical, {})) {
    islands[island_of[group.operations.front().position()]].seconds_on_fallback +=
        group.estimated_seconds;
  }
  add_borders(graph, links, bytes_of(typical), island_of, islands);

  for (const OperationIndex index : placement.indices()) {
    const Island& island = islands[island_of[index.position()]];
    const Backend::Traits traits = placement[index]->traits();
    const double transfers =
        traits.crossing_seconds + island.crossing_bytes * traits.crossing_seconds_per_byte;
    if (island.can_move && island.has_neighbour && island.seconds_on_fallback < transfers) {
      placed.reasons[index] =
          fmt::format("too little work to repay the transfers to {}", placement[index]->name());
      placement[index] = &fallback;
    }
  }
}

}  // namespace stagewise
