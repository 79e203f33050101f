#include "graph/base/dependencies.hpp"

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/depth_first_search.hpp>

#include "graph/base/error.hpp"

namespace stagewise {
namespace {

using Digraph = boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS>;

struct Search {
  const std::function<std::string(std::size_t)>& name;
  std::vector<std::size_t> path;
  std::vector<std::size_t> finished;
};

class Visitor : public boost::default_dfs_visitor {
 public:
  explicit Visitor(Search& search) : search_(&search) {}

  void discover_vertex(std::size_t vertex, const Digraph& /*graph*/) {
    search_->path.push_back(vertex);
  }

  void finish_vertex(std::size_t vertex, const Digraph& /*graph*/) {
    search_->path.pop_back();
    search_->finished.push_back(vertex);
  }

  void back_edge(Digraph::edge_descriptor edge, const Digraph& graph) {
    constexpr int most_named = 12;
    const std::size_t start = boost::target(edge, graph);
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

}  // namespace

std::vector<std::size_t> Dependencies::order_for(
    const std::vector<std::size_t>& goals,
    const std::function<std::string(std::size_t)>& name) const {
  // One more vertex needs the goals.
  Digraph graph(needs.begin(), needs.end(), count + 1);
  for (const std::size_t goal : goals) {
    boost::add_edge(count, goal, graph);
  }
  Search search{name};
  std::vector<boost::default_color_type> colours(count + 1, boost::white_color);
  // Boost keeps its own stack, so a long chain cannot overflow ours.
  boost::depth_first_visit(graph, count, Visitor(search), colours.data());
  search.finished.pop_back();
  return std::move(search.finished);
}

}  // namespace stagewise
