#include <algorithm>
#include <set>

#include "graph/backend/profile.hpp"
#include "graph/contrib/expansion.hpp"
#include "graph/ops/inference.hpp"
#include "graph/ops/paged_attention.hpp"
#include "graph/ops/registry.hpp"
#include "graph/passes/bodies.hpp"
#include "graph/passes/passes.hpp"

namespace stagewise {
namespace {

/// A result may be this large, or as many times larger than its inputs as a cast can make it.
/// Anything bigger is cheaper to compute for each request than to keep.
constexpr std::int64_t always_folded_bytes = std::int64_t{16} << 20;
constexpr std::int64_t largest_growth = 8;
/// All results together, so that a small file cannot fill the memory. Dequantising and transposing
/// a weight takes several steps, each with a result.
constexpr std::int64_t first_allowance = std::int64_t{256} << 20;
constexpr std::int64_t allowance_per_weight_byte = 32;
/// Lists of sizes and the like are folded in any case, since shapes depend on them.
constexpr std::int64_t free_bytes = 1024;
/// A second or two of the plain evaluation.
constexpr double most_multiplies = 1e9;

std::int64_t bytes_of(const std::vector<OperandIndex>& operands, const Facts& facts) {
  return sum_of<std::int64_t>(operands, [&](OperandIndex operand) {
    return checked_byte_count(facts[operand].type, facts[operand].shape.value());
  });
}

/// Decides what is worth folding in one graph.
class Allowance {
 public:
  explicit Allowance(const Graph& graph)
      : left_(first_allowance + allowance_per_weight_byte * weight_bytes_of(graph)) {}

  /// A `Constant` node is a weight, and adds to it.
  bool admits(const Operation& operation, const Facts& facts) {
    const Operator& rules = *find_operator(operation);
    if (rules.produce) {
      return left_ > 0;
    }
    const std::int64_t bytes = bytes_of(operation.outputs, facts);
    if (operation.inputs.empty()) {
      left_ += (allowance_per_weight_byte + 1) * bytes;
      return true;
    }
    const auto elements = static_cast<double>(element_count(*facts[operation.outputs[0]].shape));
    if (rules.multiplies &&
        elements * static_cast<double>(rules.multiplies(Call(operation, facts))) >
            most_multiplies) {
      return false;
    }
    return bytes <= free_bytes ||
           (bytes <= left_ && (bytes <= always_folded_bytes ||
                               bytes <= largest_growth * bytes_of(operation.reads(), facts)));
  }

  void spend(const Operation& folded, const Facts& facts) {
    left_ -= bytes_of(folded.outputs, facts);
  }

 private:
  std::int64_t left_;
};

bool lacks_types(const Graph& graph, const Operation& operation) {
  return std::ranges::any_of(operation.outputs, [&](OperandIndex output) {
    return graph.facts[output].type == ElementType::Undefined && !graph.names[output].empty();
  });
}

/// Sets the facts of the operation's outputs, by our rules or else by the fallback.
void infer_or_fall_back(Graph& graph, Operation& operation, const Fallback& fallback) {
  try {
    if (!operation.refusal.empty()) {
      throw Error(operation.refusal);
    }
    simplify_bodies(operation, graph.facts);
    infer_outputs(operation, graph.facts);
  } catch (const Error& error) {
    operation.refusal = error.what();
    if (!fallback || !fallback(graph, operation)) {
      throw;
    }
    return;
  }
  if (fallback && lacks_types(graph, operation)) {
    fallback(graph, operation);
  }
}

/// In a step of text generation, the right factors of products. A step has few rows and so waits
/// for its weights, which therefore stay in 16 bits where they are cast from those.
std::set<OperandIndex> streamed_weights(const Graph& graph) {
  std::set<OperandIndex> weights;
  bool is_step = false;
  for (const Operation& operation : graph.operations) {
    is_step = is_step || operation.is(paged_attention_type);
    if (operation.is("MatMul") || operation.is("Gemm")) {
      weights.insert(operation.input(1));
    }
  }
  return is_step ? weights : std::set<OperandIndex>();
}

/// What lasts while one graph is folded.
struct Folding {
  /// The names of all operands, once an expansion needs new ones.
  UniqueNames& names(const Graph& graph) {
    for (; named < graph.names.size(); ++named) {
      taken.take(graph.names[OperandIndex(named)]);
    }
    return taken;
  }

  bool widens_streamed(const Operation& operation, const Graph& graph) const {
    const Tensor* const weights = graph.constant(operation.input(0));
    return operation.is("Cast") && weights != nullptr && size_of(weights->type()) == 2 &&
           streamed.contains(operation.outputs.at(0));
  }

  Allowance allowance;
  std::set<OperandIndex> streamed;
  const Fallback& fallback;
  UniqueNames taken;
  std::size_t named = 0;
};

/// A reshaped constant shares the original's memory, which may be a mapped file's.
void fold(const Operation& operation, Facts& facts) {
  if (operation.is("Reshape")) {
    Fact& output = facts[operation.outputs[0]];
    output = Fact::of(reshaped(facts[operation.inputs[0]].value, output.shape.value()));
  } else {
    evaluate_outputs(operation, facts);
  }
}

/// Adds the operation to the graph, unless its outputs can be constants.
void add_folded(Graph& graph, Operation operation, Folding& folding) {
  const Fallback& fallback = folding.fallback;
  std::optional<std::vector<Operation>> instead = inline_decided_branch(graph, operation);
  if (!instead && !can_expand(graph, operation)) {
    infer_or_fall_back(graph, operation, fallback);
  } else if (!instead &&
             (!fallback || operation.is("ai.onnx.ml.ZipMap") || !fallback(graph, operation))) {
    instead = expand(graph, operation, folding.names(graph));
  }
  if (instead) {
    for (Operation& inner : *instead) {
      add_folded(graph, std::move(inner), folding);
    }
  } else if (folding.widens_streamed(operation, graph)) {
    graph.operations.add(std::move(operation));
  } else if (can_evaluate(operation, graph.facts) &&
             folding.allowance.admits(operation, graph.facts)) {
    fold(operation, graph.facts);
    folding.allowance.spend(operation, graph.facts);
    graph.note_removed(operation, RemovedOperation::Reason::Constant);
  } else {
    mark_if_break(operation, graph.facts);
    graph.operations.add(std::move(operation));
  }
}

}  // namespace

void fold_constants(Graph& graph, const Fallback& fallback) {
  Folding folding{Allowance(graph), streamed_weights(graph), fallback};
  for (Operation& operation : std::exchange(graph.operations, {})) {
    add_folded(graph, std::move(operation), folding);
  }
}

}  // namespace stagewise
