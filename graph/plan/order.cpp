#include "graph/plan/order.hpp"

#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/depth_first_search.hpp>
#include <functional>

#include "graph/base/error.hpp"

namespace stagewise {
namespace {

/// An edge leads from a vertex to one that it needs. The last vertex is the goal, which needs
/// whatever is wanted.
using Dependencies = boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS>;
using Namer = std::function<std::string(std::size_t)>;

struct Search {
  Namer name;
  std::vector<std::size_t> path;
  std::vector<std::size_t> finished;
};

class Visitor : public boost::default_dfs_visitor {
 public:
  explicit Visitor(Search& search) : search_(&search) {}

  void discover_vertex(std::size_t vertex, const Dependencies& /*needs*/) {
    search_->path.push_back(vertex);
  }

  void finish_vertex(std::size_t vertex, const Dependencies& /*needs*/) {
    search_->path.pop_back();
    search_->finished.push_back(vertex);
  }

  void back_edge(Dependencies::edge_descriptor edge, const Dependencies& needs) {
    constexpr int most_named = 12;
    const std::size_t start = boost::target(edge, needs);
    std::string cycle = search_->name(start);
    auto vertex = search_->path.rbegin();
    for (int named = 1; *vertex != start && named < most_named; ++named) {
      cycle += " -> " + search_->name(*vertex++);
    }
    fail("the graph has a cycle: {}{} -> {}", cycle, *vertex == start ? "" : " -> ...",
         search_->name(start));
  }

 private:
  Search* search_;
};

template <typename IndexType>
std::vector<IndexType> order_for_goal(const Dependencies& needs, Namer name) {
  Search search{.name = std::move(name)};
  std::vector<boost::default_color_type> colours(boost::num_vertices(needs), boost::white_color);
  // Boost keeps its own stack, so a long chain cannot overflow ours.
  boost::depth_first_visit(needs, colours.size() - 1, Visitor(search), colours.data());
  return {search.finished.begin(), search.finished.end() - 1};
}

}  // namespace

std::vector<OperationIndex> order_operations(const Graph& graph) {
  const Links links(graph);
  const std::size_t goal = graph.operations.size();
  Dependencies needs(goal + 1);
  const auto add_needs = [&](std::size_t reader, const std::vector<OperandIndex>& operands) {
    for (const OperandIndex operand : operands) {
      if (const OperationIndex producer = links.producer[operand]) {
        boost::add_edge(reader, producer.position(), needs);
      }
    }
  };
  for (const OperationIndex index : graph.operations.indices()) {
    add_needs(index.position(), graph.operations[index].reads());
  }
  add_needs(goal, graph.outputs);
  return order_for_goal<OperationIndex>(
      needs, [&](std::size_t vertex) { return graph.operations[OperationIndex(vertex)].label(); });
}

std::vector<SubgraphIndex> order_subgraphs(const Plan& plan) {
  const std::size_t goal = plan.subgraphs.size();
  Dependencies needs(goal + 1);
  for (const SubgraphIndex index : plan.subgraphs.indices()) {
    boost::add_edge(goal, index.position(), needs);
    for (const OutputPort& output : plan.subgraphs[index].outputs) {
      for (const Port& consumer : output.consumers) {
        boost::add_edge(consumer.subgraph.position(), index.position(), needs);
      }
    }
  }
  return order_for_goal<SubgraphIndex>(
      needs, [](std::size_t vertex) { return fmt::format("stage {}", vertex); });
}

}  // namespace stagewise
