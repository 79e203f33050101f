#include <algorithm>

#include "graph/base/text.hpp"
#include "graph/ops/inference.hpp"
#include "graph/ops/registry.hpp"
#include "graph/passes/passes.hpp"

namespace stagewise {
namespace {

bool is_half(const Fact& fact) {
  return fact.type == ElementType::Float16 || fact.type == ElementType::BFloat16;
}

/// Gives 16-bit operands float32 twins. Either of a pair is cast from the other when first needed.
class Widener {
 public:
  explicit Widener(Graph& graph) : graph_(graph), is_missing_(graph.names.size()) {
    for (const std::string& name : graph.names) {
      names_.take(name);
    }
  }

  void run() {
    for (const Operation& operation : std::exchange(graph_.operations, {})) {
      if (!can_widen(operation) || !add_widened(operation)) {
        provide_narrow(operation.reads());
        graph_.operations.add(operation);
      }
    }
    provide_narrow(graph_.outputs);
    // Cuts and reports go by the model's names, so a twin that stands alone takes the name over.
    for (const auto& [narrow, wide] : twins_) {
      if (is_missing_[narrow]) {
        graph_.names[wide] = std::exchange(graph_.names[narrow], "");
      }
    }
  }

 private:
  bool can_widen(const Operation& operation) const {
    const Operator* const rules = find_operator(operation);
    const std::vector<OperandIndex> reads = operation.reads();
    const auto is_narrow = [this](OperandIndex read) { return is_half(graph_.facts[read]); };
    // Only a little of a table is read, so it stays narrow and its rows are widened.
    const bool reads_table =
        operation.is("Gather") && graph_.constant(operation.inputs[0]) != nullptr;
    return rules != nullptr && !rules->produce && !rules->facts && !operation.is("BitCast") &&
           !reads_table && std::ranges::any_of(reads, is_narrow) &&
           !graph_.facts[reads[0]].is_container();
  }

  /// False where float32 inputs would not give float32 outputs, as when an attribute sets the type.
  bool add_widened(const Operation& operation) {
    Operation trial = operation;
    Facts facts;
    for (OperandIndex& input : trial.inputs) {
      if (input) {
        const Fact& fact = graph_.facts[input];
        input = facts.add(is_half(fact) ? Fact{ElementType::Float32, fact.shape} : fact);
      }
    }
    std::ranges::generate(trial.outputs, [&] { return facts.add({}); });
    try {
      infer_outputs(trial, facts);
    } catch (const Error&) {
      return false;
    }
    const auto is_widened = [&](OperandIndex tried, OperandIndex output) {
      const Fact& fact = graph_.facts[output];
      return facts[tried].type == (is_half(fact) ? ElementType::Float32 : fact.type);
    };
    if (!std::ranges::equal(trial.outputs, operation.outputs, is_widened)) {
      return false;
    }
    Operation wide = operation;
    for (OperandIndex& input : wide.inputs) {
      input = input && is_half(graph_.facts[input]) ? provide_wide(input) : input;
    }
    for (OperandIndex& output : wide.outputs) {
      if (is_half(graph_.facts[output])) {
        is_missing_[output] = true;
        output = add_twin(output);
      }
    }
    graph_.operations.add(std::move(wide));
    return true;
  }

  OperandIndex add_twin(OperandIndex narrow) {
    Fact fact = graph_.facts[narrow];
    fact.type = ElementType::Float32;
    fact.value = fact.value ? converted(fact.value, fact.type) : Tensor();
    const std::string name = names_.take(graph_.names[narrow] + "/float32");
    return twins_[narrow] = graph_.add_operand(name, std::move(fact));
  }

  OperandIndex provide_wide(OperandIndex narrow) {
    if (!twins_.contains(narrow)) {
      const OperandIndex wide = add_twin(narrow);
      if (graph_.constant(wide) == nullptr) {
        add_cast(narrow, wide);
      }
    }
    return twins_.at(narrow);
  }

  void provide_narrow(const std::vector<OperandIndex>& operands) {
    for (const OperandIndex narrow : operands) {
      if (is_missing_[narrow]) {
        is_missing_[narrow] = false;
        add_cast(twins_.at(narrow), narrow);
      }
    }
  }

  void add_cast(OperandIndex from, OperandIndex to) {
    graph_.operations.add({.name = names_.take(graph_.names[to] + "/Cast"),
                           .type = "Cast",
                           .opset = opset_,
                           .attributes = {{"to", static_cast<std::int64_t>(graph_.facts[to].type)}},
                           .inputs = {from},
                           .outputs = {to}});
  }

  /// That of the model's own operations, so that the graph can still be written as one model.
  int standard_opset() const {
    const auto found = std::ranges::find_if(
        graph_.operations, [](const Operation& operation) { return operation.domain.empty(); });
    return found != graph_.operations.end() ? found->opset : newest_opset;
  }

  Graph& graph_;
  int opset_ = standard_opset();
  UniqueNames names_;
  std::map<OperandIndex, OperandIndex> twins_;
  /// For the narrow ones that no operation makes any more.
  Table<OperandIndex, bool> is_missing_;
};

}  // namespace

void widen_halves(Graph& graph) {
  if (std::ranges::any_of(graph.facts, is_half)) {
    Widener(graph).run();
  }
}

}  // namespace stagewise
