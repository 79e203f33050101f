#include "libpipeline/generate/step_graph.hpp"

#include <algorithm>
#include <set>

#include "graph/ir/editor.hpp"
#include "graph/ops/next_token.hpp"
#include "graph/ops/paged_attention.hpp"
#include "graph/passes/passes.hpp"
#include "libpipeline/generate/paging.hpp"
#include "libpipeline/generate/row_wise.hpp"

namespace stagewise::generate {
namespace {

/// What the standard operations that are added here go by.
const Operation& step_origin() {
  static const Operation origin{.name = step_origin_name, .opset = 21};
  return origin;
}

bool has_narrow_weights(const Graph& graph) {
  return std::ranges::any_of(graph.facts, [](const Fact& fact) {
    return fact.value && fact.value.shape().size() > 1 && size_of(fact.type) < 4;
  });
}

/// Tied embeddings may be stored as the head's matrix. Taking its columns spares a transposed copy.
bool gather_columns(Editor& editor, const Operation& gather) {
  const Operation* const transpose =
      gather.is("Gather") ? editor.maker(gather.input(0), "Transpose") : nullptr;
  if (transpose == nullptr || gather.attributes.integer("axis", 0) != 0 ||
      transpose->attributes.integers("perm") != Integers{1, 0} ||
      editor.graph().names[gather.input(1)] != port::tokens) {
    return false;
  }
  const OperandIndex columns =
      editor.add(gather, "Gather", {transpose->input(0), gather.input(1)}, {{"axis", 1}});
  editor.add(gather, "Transpose", {columns}, {{"perm", Integers{1, 2, 0}}});
  editor.stand_in_for(gather);
  return true;
}

/// Or they are stored as the table, which the head then multiplies by as it lies.
bool multiply_by_rows(Editor& editor, const Operation& product) {
  const Operation* const cast = editor.maker(product.input(1), "Cast");
  const Operation* const transpose =
      editor.maker(cast != nullptr ? cast->input(0) : product.input(1), "Transpose");
  const Tensor* const table =
      transpose != nullptr ? editor.graph().constant(transpose->input(0)) : nullptr;
  if (!product.is("MatMul") || table == nullptr || table->shape().size() != 2 ||
      transpose->attributes.integers("perm", {1, 0}) != Integers{1, 0}) {
    return false;
  }
  const Operation origin{.name = product.name, .opset = step_origin().opset};
  const OperandIndex first = editor.constant(origin, "axes", Tensor::of({1}, Integers{0}));
  const OperandIndex rows = editor.add(origin, "Squeeze", {product.input(0), first});
  const OperandIndex weights = cast != nullptr
                                   ? editor.add(origin, "Cast", transpose->inputs, cast->attributes)
                                   : transpose->input(0);
  editor.add(origin, "Unsqueeze",
             {editor.add(origin, "Gemm", {rows, weights}, {{"transB", 1}}), first});
  editor.stand_in_for(product);
  return true;
}

/// A model may compute only the last token's logits: it gathers that row, and restores the axis.
/// Gives what it takes the row from, if `unsqueeze` is the second of those.
OperandIndex before_last_row(const Editor& editor, const Operation& unsqueeze) {
  const Operation* const gather =
      unsqueeze.is("Unsqueeze") ? editor.maker(unsqueeze.input(0), "Gather") : nullptr;
  const Tensor* const index =
      gather != nullptr ? editor.graph().constant(gather->input(1)) : nullptr;
  return index != nullptr && gather->attributes.integer("axis", 0) == 1 &&
                 to_vector<std::int64_t>(*index) == Integers{-1}
             ? gather->input(0)
             : OperandIndex();
}

}  // namespace

StepGraph::StepGraph(Graph decoder, std::int64_t context, ElementType cache_type)
    : graph_(std::move(decoder)) {
  if (cache_type == ElementType::Undefined) {
    cache_type = has_narrow_weights(graph_) ? ElementType::Float16 : ElementType::Float32;
  }
  std::erase_if(graph_.outputs, [&](OperandIndex one) { return graph_.names[one] != "logits"; });
  if (graph_.outputs.empty()) {
    fail("it has no output \"logits\", so it is no decoder");
  }
  page_attention(graph_, add_input(port::places, {1, free_size, place_words}), context, cache_type);
  settle_inputs(context);
  simplify(graph_);
  for (const Operation& operation : graph_.operations) {
    if (operation.is(paged_attention_type) && graph_.facts[operation.outputs[0]].shape) {
      page_bytes_ += PagedAttention(Call(operation, graph_.facts)).cache_bytes();
      ++layers_;
    }
  }
  const Shape logits = graph_.facts[graph_.outputs[0]].shape.value_or(Shape());
  if (layers_ == 0 || logits.size() != 3 || logits[2] == free_size) {
    fail("the sizes of its attention and of its logits cannot be told");
  }
  vocabulary_ = logits[2];
  pick_rows();
  require_row_wise(graph_);
}

OperandIndex StepGraph::add_input(const std::string& name, Shape shape) {
  return graph_.inputs.emplace_back(
      graph_.add_operand(name, {ElementType::Int64, std::move(shape)}));
}

void StepGraph::settle_inputs(std::int64_t context) {
  const auto is_known = [this](OperandIndex input) {
    const std::string& name = graph_.names[input];
    return name == port::tokens || name == port::positions || name == port::places;
  };
  for (const OperandIndex input : std::exchange(graph_.inputs, {})) {
    Fact& fact = graph_.facts[input];
    if (graph_.names[input] == port::mask) {
      fact = Fact::of(converted(Tensor::of({1, context}, Integers(context, 1)), fact.type));
    } else {
      const bool is_row = is_known(input) && graph_.names[input] != port::places;
      fact.shape = is_row ? Shape{1, free_size} : fact.shape;
      graph_.inputs.push_back(input);
    }
  }
  Editor editor(graph_);
  for (const Operation& operation : editor.old()) {
    if (!gather_columns(editor, operation) && !multiply_by_rows(editor, operation)) {
      graph_.operations.add(operation);
    }
  }
  prune(graph_);
  const Links links(graph_);
  for (const OperandIndex input : std::exchange(graph_.inputs, {})) {
    if (is_known(input)) {
      graph_.inputs.push_back(input);
    } else if (!links.consumers[input].empty()) {
      fail(
          "input {} goes to {}, but a model can generate only if all its state is that of "
          "attention, as ONNX Runtime GenAI's builder exports it",
          quote(graph_.names[input]), graph_.operations[links.consumers[input][0]].label());
    }
  }
}

// No later token needs what follows the last attention, so that runs on the picked rows alone.
void StepGraph::pick_rows() {
  const OperandIndex picks = add_input(port::picks, {1, free_size});
  const OperandIndex draws = add_input(port::draws, {1, free_size, draw_words});
  const OperandIndex history = add_input(port::history, {free_size});
  Editor editor(graph_);
  const Operation& origin = step_origin();
  const OperandIndex rows = editor.add(
      origin, "Squeeze", {picks, editor.constant(origin, "axes", Tensor::of({1}, Integers{0}))});
  // For each operand that the tail reads or makes, what holds its picked rows.
  std::map<OperandIndex, OperandIndex> picked;
  const auto pick = [&](OperandIndex all) {
    if (!picked.contains(all)) {
      picked[all] = editor.add(origin, "Gather", {all, rows}, {{"axis", 1}});
    }
    return picked[all];
  };
  std::set<OperandIndex> tail;
  std::int64_t layer = 0;
  for (Operation operation : editor.old()) {
    const bool is_in_tail =
        std::ranges::any_of(operation.inputs, [&](OperandIndex one) { return tail.contains(one); });
    if (const OperandIndex all = is_in_tail ? before_last_row(editor, operation) : OperandIndex()) {
      operation = {operation.name, "", "Identity", origin.opset, {}, {all}, operation.outputs};
    }
    for (OperandIndex& input : operation.inputs) {
      const bool has_rows =
          input && !is_fixed(graph_.facts[input].shape.value_or(Shape{free_size}));
      input = is_in_tail && has_rows ? pick(input) : input;
    }
    if (is_in_tail || (operation.is(paged_attention_type) && ++layer == layers_)) {
      tail.insert(operation.outputs.begin(), operation.outputs.end());
    }
    for (const OperandIndex output : is_in_tail ? operation.outputs : std::vector<OperandIndex>()) {
      picked[output] = output;
      graph_.facts[output] = {};
    }
    graph_.operations.add(std::move(operation));
  }
  const OperandIndex logits = editor.add(origin, "Cast", {pick(graph_.outputs[0])},
                                         {{"to", static_cast<std::int64_t>(ElementType::Float32)}});
  graph_.outputs = {graph_.add_operand(port::next_tokens), graph_.add_operand(port::logprobs)};
  graph_.operations.add({"next_token",
                         std::string(own_domain),
                         "NextToken",
                         1,
                         {},
                         {logits, draws, history},
                         graph_.outputs});
  simplify(graph_);
}

Graph StepGraph::with_pages(std::int64_t pages) && {
  for (Operation& operation : graph_.operations) {
    if (operation.is(paged_attention_type)) {
      operation.attributes.set("pages", pages);
    }
  }
  return std::move(graph_);
}

}  // namespace stagewise::generate
