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
    for (Operation& operation : std::exchange(graph_.operations, {})) {
      if (!can_widen(operation) || !add_widened(operation)) {
        widen_bodies(operation);
        provide_narrow(operation.reads());
        graph_.operations.add(operation);
      }
    }
    provide_narrow(graph_.outputs);
    const Links links(graph_);
    for (const auto& [narrow, wide] : twins_) {
      if (links.consumers[narrow].empty() && !links.is_output[narrow] &&
          std::ranges::count(graph_.inputs, narrow) == 0) {
        graph_.facts[narrow].value = {};
      }
      // Cuts and reports go by the model's names, so a twin that stands alone takes the name over.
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
    const bool is_widening = operation.is("Cast") && !is_missing_[operation.inputs[0]];
    return rules != nullptr && !rules->produce && !rules->facts && !operation.is("BitCast") &&
           !is_widening && !reads_table && std::ranges::any_of(reads, is_narrow) &&
           !graph_.facts[reads[0]].is_container();
  }

  static void widen_bodies(Operation& operation) {
    for (const auto& [attribute, body] : operation.bodies()) {
      Graph wide = *body;
      widen_halves(wide);
      operation.attributes.set(attribute, std::make_shared<const Graph>(std::move(wide)));
    }
  }

  /// Whether its right factor is better widened on the way: one that is too large for the caches,
  /// of finite numbers, in a product that a kernel takes whole.
  bool keeps_weights_narrow(const Operation& product) const {
    constexpr std::int64_t least_weights = 1 << 16;
    const Tensor* const weights = graph_.constant(product.input(1));
    const Tensor* const addend = graph_.constant(product.input(2));
    const bool is_plain_gemm =
        product.is("Gemm") && !product.attributes.flag("transA") &&
        (!product.input(2) || (addend != nullptr && addend->shape().size() < 2));
    if ((!product.is("MatMul") && !is_plain_gemm) || weights == nullptr ||
        weights->shape().size() != 2 || weights->size() < least_weights) {
      return false;
    }
    const std::uint16_t exponent = weights->type() == ElementType::Float16 ? 0x7c00 : 0x7f80;
    const std::span bits(reinterpret_cast<const std::uint16_t*>(weights->bytes().data()),
                         weights->size());
    return std::ranges::none_of(bits,
                                [=](std::uint16_t one) { return (one & exponent) == exponent; });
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
    if (keeps_weights_narrow(operation)) {
      const OperandIndex weights = operation.inputs[1];
      wide.inputs[1] = graph_.add_operand(names_.take(graph_.names[weights] + "/float32"),
                                          {ElementType::Float32, graph_.facts[weights].shape});
      add_cast(weights, wide.inputs[1]);
    }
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
  const auto has_bodies = [](const Operation& operation) { return !operation.bodies().empty(); };
  if (std::ranges::any_of(graph.facts, is_half) ||
      std::ranges::any_of(graph.operations, has_bodies)) {
    Widener(graph).run();
  }
}

}  // namespace stagewise
