#include "libpipeline/backends/cpu/plain_time.hpp"

#include <algorithm>

#include "graph/ops/registry.hpp"
#include "graph/partition/typical_shapes.hpp"
#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/specialised.hpp"

namespace stagewise {
namespace {

// Of the plain evaluation, on one core of a recent x86 processor.
constexpr double plain_seconds_per_multiply = 1e-9;
constexpr double plain_seconds_per_element = 4e-9;
constexpr double least_plain_seconds = 5e-4;

/// Their plain evaluations are simple loops, which a kernel would hardly beat.
bool is_quick_when_plain(const Operation& operation) {
  constexpr std::array types{"And",
                             "Cast",
                             "ConstantOfShape",
                             "Equal",
                             "Gather",
                             "Greater",
                             "GreaterOrEqual",
                             "Less",
                             "LessOrEqual",
                             "Not",
                             "Or",
                             "Range",
                             "Tile",
                             "Where",
                             "com.microsoft.GatherBlockQuantized",
                             "stagewise.NextToken"};
  return std::ranges::any_of(types, [&](const char* type) { return operation.is(type); });
}

double elements_in(const std::vector<OperandIndex>& operands, const Graph& graph,
                   const Facts& typical) {
  return sum_of<double>(operands, [&](OperandIndex operand) {
    return graph.constant(operand) != nullptr
               ? 0
               : static_cast<double>(element_count(*typical[operand].shape));
  });
}

}  // namespace

void PlainTime::add(const Graph& subgraph) {
  const Facts typical = typical_facts(subgraph);
  for (const cpu::Match& match : cpu::match_kernels(subgraph, ShapeFlow(subgraph))) {
    const Operation& head = subgraph.operations[match.operations[0]];
    if (match.rule != "plain" || is_quick_when_plain(head) || !head.input(0)) {
      tuned_seconds_ += estimate_cpu_seconds(subgraph, match.operations, typical);
      continue;
    }
    const ElementType type = typical[head.inputs[0]].type;
    const std::string name = type == ElementType::Float32
                                 ? head.type
                                 : fmt::format("{} on {}", head.type, name_of(type));
    // A gather reads only as much as it gives.
    const double read =
        head.type.starts_with("Gather") ? 0 : elements_in(head.reads(), subgraph, typical);
    plain_seconds_[name] +=
        flops_of(subgraph, match.operations, typical) / 2 * plain_seconds_per_multiply +
        std::max(read, elements_in(head.outputs, subgraph, typical)) * plain_seconds_per_element;
  }
  for (const Operation& operation : subgraph.operations) {
    std::ranges::for_each(operation.bodies(), [&](const auto& body) { add(*body.second); });
  }
}

std::optional<std::string> PlainTime::warning() const {
  const auto plain = sum_of<double>(plain_seconds_, &decltype(plain_seconds_)::value_type::second);
  const double share = plain / (plain + tuned_seconds_);
  if (plain < least_plain_seconds || share <= 0.2) {
    return std::nullopt;
  }
  std::vector<std::pair<std::string, double>> slowest(plain_seconds_.begin(), plain_seconds_.end());
  std::ranges::stable_sort(slowest, std::greater(), [](const auto& entry) { return entry.second; });
  std::erase_if(slowest, [&, most = slowest[0].second](const auto& entry) {
    return entry.second < most / 10;
  });
  return fmt::format(
      "about {:.0f}% of this model's time will go to operators that have no tuned kernel on cpu: "
      "{}. "
      "The results are right, but another backend may be much faster",
      100 * share,
      joined(mapped(slowest, [](const auto& entry) { return printable(entry.first); }), ", "));
}

}  // namespace stagewise
