#include "graph/ir/names.hpp"

#include <algorithm>
#include <numeric>

#include "graph/base/error.hpp"

namespace stagewise {
namespace {

/// The fewest edits that turn `wanted` into some part of `name`, since people leave out the long
/// prefixes that exporters write. Only the start of a very long name counts.
std::size_t edits_between(std::string_view wanted, std::string_view name) {
  constexpr std::size_t longest = 200;
  wanted = wanted.substr(0, longest);
  std::vector<std::size_t> edits(wanted.size() + 1);
  std::iota(edits.begin(), edits.end(), 0);
  std::size_t fewest = edits.back();
  for (const unsigned char letter : name.substr(0, longest)) {
    std::size_t diagonal = 0;
    for (std::size_t place = 1; place < edits.size(); ++place) {
      const bool differs =
          std::tolower(letter) != std::tolower(static_cast<unsigned char>(wanted[place - 1]));
      const std::size_t best =
          std::min({edits[place] + 1, edits[place - 1] + 1, diagonal + (differs ? 1 : 0)});
      diagonal = std::exchange(edits[place], best);
    }
    fewest = std::min(fewest, edits.back());
  }
  return fewest;
}

}  // namespace

OperandIndex find_operand(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.names, name);
  if (!name.empty() && found != graph.names.end()) {
    return OperandIndex(found - graph.names.begin());
  }
  std::vector<std::tuple<std::size_t, std::size_t, std::string_view>> ranked;
  for (const std::string& other : graph.names) {
    if (!other.empty()) {
      ranked.emplace_back(edits_between(name, other), other.size(), other);
    }
  }
  std::ranges::sort(ranked);
  std::vector<std::string_view> nearest(std::min<std::size_t>(ranked.size(), 3));
  std::transform(ranked.begin(), ranked.begin() + std::ssize(nearest), nearest.begin(),
                 [](const auto& entry) { return std::get<2>(entry); });
  fail("there is no tensor {}; the nearest names are {}", quote(name), quote_all(nearest));
}

}  // namespace stagewise
