#include "libpipeline/generate/paging.hpp"

#include <algorithm>
#include <set>

#include "graph/ir/editor.hpp"
#include "graph/ops/inference.hpp"
#include "graph/ops/paged_attention.hpp"
#include "graph/passes/passes.hpp"
#include "libpipeline/generate/step_graph.hpp"

namespace stagewise::generate {
namespace {

/// Whether the one output of `masking` hides from the last `rows` of `total` tokens the later ones,
/// and nothing else.
bool hides_only_later(const Graph& masking, std::int64_t rows, std::int64_t total) {
  const auto inputs = mapped(masking.inputs, [&](OperandIndex input) {
    const std::string& name = masking.names[input];
    const Shape shape = name == port::mask         ? Shape{1, total}
                        : name.starts_with("past") ? Shape{1, 1, total - rows, 1}
                                                   : Shape{1, rows};
    return converted(Tensor::of(shape, Integers(element_count(shape), 1)),
                     masking.facts[input].type);
  });
  const std::vector<float> added = to_vector<float>(evaluate_graph(masking, inputs).at(0));
  bool is_right = !added.empty() && std::ssize(added) % (rows * total) == 0;
  for (std::int64_t at = 0; is_right && at < std::ssize(added); ++at) {
    const bool is_later = at % total > total - rows + at / total % rows;
    is_right = is_later ? added[at] <= -1e4F : added[at] == 0;
  }
  return is_right;
}

/// It is tried on a short prompt, and at the end of the context, where a window would show.
bool is_causal(Graph graph, OperandIndex mask, std::int64_t context) {
  graph.outputs = {mask};
  prune(graph);
  return hides_only_later(graph, 3, 3) && hides_only_later(graph, 1, context);
}

class Pager : Editor {
 public:
  Pager(Graph& decoder, OperandIndex places, std::int64_t context, ElementType cache_type)
      : Editor(decoder), places_(places), context_(context), cache_type_(cache_type) {}

  void run() {
    for (const Operation& operation : old()) {
      if (operation.is("com.microsoft.GroupQueryAttention")) {
        within(operation, [&] { add_grouped(operation); });
      } else if (operation.is("com.microsoft.MultiHeadAttention")) {
        within(operation, [&] { add_multi_head(operation); });
      } else {
        graph().operations.add(operation);
      }
    }
  }

 private:
  void add_paged(const Operation& attention, std::vector<OperandIndex> inputs,
                 Attributes attributes) {
    attributes.set("pages", std::int64_t{1});
    attributes.set("cache_type", std::string(name_of(cache_type_)));
    graph().operations.add({attention.name,
                            std::string(own_domain),
                            "PagedAttention",
                            1,
                            std::move(attributes),
                            std::move(inputs),
                            {attention.outputs.at(0)}});
  }

  void add_grouped(const Operation& attention) {
    const Attributes& given = attention.attributes;
    const auto has = [&](std::size_t input) { return static_cast<bool>(attention.input(input)); };
    if (std::ranges::any_of(std::array{10, 11, 12, 13, 16}, has) || (has(14) && !has(1)) ||
        given.integer("smooth_softmax", -1) == 1 || !given.flag("causal", true)) {
      fail("only causal attention without a bias, sinks or a quantised cache can generate");
    }
    std::vector<OperandIndex> inputs{with_norm(attention, 0, 14, "num_heads"),
                                     with_norm(attention, 1, 15, "kv_num_heads"),
                                     attention.input(2), places_};
    if (given.flag("do_rotary")) {
      inputs.insert(inputs.end(), {attention.input(7), attention.input(8)});
    }
    add_paged(attention, inputs, given);
  }

  /// The queries or the keys, after the norm of each head that the attention may have taken in.
  OperandIndex with_norm(const Operation& attention, std::size_t input, std::size_t norm,
                         std::string_view heads_attribute) {
    if (!attention.input(norm)) {
      return attention.input(input);
    }
    const Tensor* const weights = graph().constant(attention.input(norm));
    const auto heads = attention.attributes.required<std::int64_t>(heads_attribute);
    if (weights == nullptr || heads < 1 || heads > 1 << 20) {
      fail("its norms must be constant, and its heads from 1 to 2^20");
    }
    const std::int64_t size = weights->size();
    const Operation origin{.name = attention.name, .opset = 23};
    const auto reshape = [&](OperandIndex value, const Integers& shape) {
      return add(origin, "Reshape",
                 {value, constant(origin, "shape", Tensor::of({std::ssize(shape)}, shape))});
    };
    const OperandIndex normal =
        add(origin, "RMSNormalization",
            {reshape(attention.input(input), {0, 0, heads, size}), attention.input(norm)},
            {{"epsilon", attention.attributes.number("qk_norm_epsilon", 1e-6F)}});
    return reshape(normal, {0, 0, heads * size});
  }

  /// Follows each operation's first input back; absent unless they are of those types.
  OperandIndex before(OperandIndex operand, std::initializer_list<std::string_view> types) const {
    for (const std::string_view type : types) {
      const Operation* const source = maker(operand, type);
      operand = source != nullptr ? source->input(0) : OperandIndex();
    }
    return operand;
  }

  /// The step's own keys or values, and their past. Where heads share them, the builder joins the
  /// two outside the attention and repeats each head.
  std::pair<OperandIndex, OperandIndex> fresh_and_past(const Operation& attention,
                                                       std::size_t input) const {
    if (const OperandIndex past = attention.input(input + 5)) {
      return {attention.input(input), past};
    }
    const Operation* const join = maker(
        before(attention.input(input), {"Reshape", "Transpose", "Reshape", "Expand", "Unsqueeze"}),
        "Concat");
    return join != nullptr
               ? std::pair(before(join->input(1), {"Transpose", "Reshape"}), join->input(0))
               : std::pair(OperandIndex(), OperandIndex());
  }

  /// The decoder with its old operations.
  Graph as_read() const {
    Graph whole = graph();
    whole.operations = old();
    return whole;
  }

  void add_multi_head(const Operation& attention) {
    const auto [keys, past] = fresh_and_past(attention, 1);
    const OperandIndex values = fresh_and_past(attention, 2).first;
    const Shape past_shape = past ? graph().facts[past].shape.value_or(Shape()) : Shape();
    const OperandIndex mask = attention.input(5);
    if (!keys || !values || past_shape.size() != 4 || attention.input(3) || attention.input(4) ||
        !mask || (causal_.insert(mask).second && !is_causal(as_read(), mask, context_))) {
      fail("only causal attention over a past, as ONNX Runtime GenAI exports it, can generate");
    }
    Attributes attributes = attention.attributes;
    attributes.set("kv_num_heads", past_shape[1]);
    add_paged(attention, {attention.input(0), keys, values, places_}, attributes);
  }

  OperandIndex places_;
  std::int64_t context_;
  ElementType cache_type_;
  /// The masks that have been tried.
  std::set<OperandIndex> causal_;
};

}  // namespace

void page_attention(Graph& decoder, OperandIndex places, std::int64_t context,
                    ElementType cache_type) {
  Pager(decoder, places, context, cache_type).run();
}

}  // namespace stagewise::generate
