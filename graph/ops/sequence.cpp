// Sequences and optionals. An optional that holds something is, at run time, just that value.

#include <algorithm>
#include <numeric>

#include "graph/ops/control.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/inference.hpp"

namespace stagewise {
namespace {

using List = std::vector<Tensor>;

Fact sequence_of(ElementType type) {
  return {.type = type, .is_sequence = true};
}

/// Of a first input that must be a sequence.
ElementType item_type(const Call& call) {
  if (!call.fact(0).is_sequence) {
    fail("input 0 must be a sequence");
  }
  return call.type(0);
}

const List& items_of(const Call& call, std::size_t input = 0) {
  const List* const items = call.value(input).items();
  if (items == nullptr) {
    fail("input {} is an optional that holds nothing", input);
  }
  return *items;
}

std::int64_t position_in(const Call& call, std::size_t input, std::int64_t count) {
  call.require_kind(input, NumberKind::Integer);
  return normalise_index(to_vector<std::int64_t>(call.scalar(input))[0], count);
}

Fact constructed_fact(const Call& call) {
  return sequence_of(same_type(call)[0]);
}

Tensor construct(const Call& call) {
  List items;
  for (std::size_t input = 0; input < call.input_count(); ++input) {
    items.push_back(call.value(input));
  }
  return Tensor::sequence(call.type(0), items);
}

Fact empty_fact(const Call& call) {
  return sequence_of(element_type_from_code(call.attributes().integer("dtype", 1)));
}

Tensor insert(const Call& call) {
  List items = items_of(call);
  const bool appends =
      !call.has(2) || to_vector<std::int64_t>(call.scalar(2))[0] == std::ssize(items);
  items.insert(appends ? items.end() : items.begin() + position_in(call, 2, std::ssize(items)),
               call.value(1));
  return Tensor::sequence(call.type(0), std::move(items));
}

Tensor erase(const Call& call) {
  List items = items_of(call);
  items.erase(items.begin() + (call.has(1) ? position_in(call, 1, std::ssize(items))
                                           : normalise_index(-1, std::ssize(items))));
  return Tensor::sequence(call.type(0), std::move(items));
}

Tensor concatenate(const Call& call) {
  const auto axis = call.attributes().required<std::int64_t>("axis");
  if (items_of(call).empty()) {
    fail("the sequence is empty, so the result has no shape");
  }
  return call.attributes().flag("new_axis")
             ? stack(items_of(call), axis)
             : evaluate_operator("Concat", items_of(call), {{"axis", axis}});
}

Integers item_lengths(const Call& call, std::int64_t extent) {
  Integers lengths = call.has(1) ? call.integers(1) : Integers{1};
  if (!call.has(1) || call.rank(1) == 0) {
    const std::int64_t each = lengths[0];
    if (each < 1) {
      fail("the length of a part is {}", each);
    }
    lengths.assign(extent / each, each);
    lengths.insert(lengths.end(), extent % each != 0 ? 1 : 0, extent % each);
  }
  if (std::ranges::any_of(lengths, [&](auto length) { return length < 0 || length > extent; }) ||
      std::reduce(lengths.begin(), lengths.end()) != extent) {
    fail("cannot split an axis of size {} into {}", extent, list_to_string(lengths));
  }
  return lengths;
}

Tensor split(const Call& call) {
  if (call.fact(0).is_container()) {
    fail("input 0 must be a tensor");
  }
  const std::int64_t axis = call.axis(0);
  List items;
  std::int64_t start = 0;
  for (const std::int64_t length : item_lengths(call, call.shape(0)[axis])) {
    Integers indices(length);
    std::iota(indices.begin(), indices.end(), std::exchange(start, start + length));
    Tensor& item = items.emplace_back(take(call.value(0), axis, indices));
    if (!call.has(1) && !call.attributes().flag("keepdims", true)) {
      Shape shape = item.shape();
      shape.erase(shape.begin() + axis);
      item = reshaped(item, shape);
    }
  }
  return Tensor::sequence(call.type(0), std::move(items));
}

std::vector<Fact> map_body_inputs(const Call& call, const Graph& /*body*/) {
  std::vector<Fact> facts;
  facts.reserve(call.input_count());
  for (std::size_t input = 0; input < call.input_count(); ++input) {
    facts.push_back({call.type(input), call.fact(input).shape});
  }
  return facts;
}

std::vector<Fact> map_facts(const Call& call) {
  item_type(call);
  std::vector<Fact> facts = outputs_of(call.operation().body("body"), 1);
  std::ranges::transform(facts, facts.begin(), sequence_of, &Fact::type);
  return facts;
}

List produce_map(const Call& call, const RunBody& run_body) {
  const std::vector<Fact> facts = map_facts(call);
  std::vector<List> results(facts.size());
  for (std::size_t item = 0; item < items_of(call).size(); ++item) {
    List inputs;
    for (std::size_t input = 0; input < call.input_count(); ++input) {
      const List* const items = call.value(input).items();
      if (items != nullptr && items->size() != items_of(call).size()) {
        fail("its sequences have {} and {} items", items_of(call).size(), items->size());
      }
      inputs.push_back(items != nullptr ? (*items)[item] : call.value(input));
    }
    auto next = results.begin();
    for (const Tensor& output : run_body("body", inputs)) {
      next++->push_back(output);
    }
  }
  List outputs;
  for (std::size_t output = 0; output < facts.size(); ++output) {
    outputs.push_back(Tensor::sequence(facts[output].type, std::move(results[output])));
  }
  return outputs;
}

Fact optional_fact(const Call& call) {
  Fact fact;
  if (call.has(0)) {
    fact = call.fact(0);
  } else {
    const auto& stated = call.attributes().required<OpaqueAttribute>("type");
    fact = {.type = stated.type, .is_sequence = stated.is_sequence};
  }
  if (fact.type == ElementType::Undefined) {
    fail("its type is not supported");
  }
  fact.is_optional = true;
  return fact;
}

Fact element_fact(const Call& call) {
  Fact fact = call.fact(0);
  fact.is_optional = false;
  return fact;
}

Tensor get_element(const Call& call) {
  if (is_absent(call.value(0))) {
    fail("the optional holds nothing");
  }
  return call.value(0);
}

/// An operator of one output.
Operator container(std::string_view type, Arity inputs, Fact (*fact)(const Call&),
                   Tensor (*value)(const Call&)) {
  return {.type = type,
          .inputs = inputs,
          .produce = [value](const Call& call, const RunBody&) { return List{value(call)}; },
          .facts = [fact](const Call& call) { return std::vector{fact(call)}; }};
}

}  // namespace

Operators sequence_operators() {
  const auto same_sequence = [](const Call& call) { return sequence_of(item_type(call)); };
  const auto one_item = [](const Call& call) { return Fact{item_type(call)}; };
  return {
      container("ConcatFromSequence", {1}, one_item, concatenate),
      container("SequenceAt", {2}, one_item,
                [](const Call& call) {
                  return items_of(call)[position_in(call, 1, std::ssize(items_of(call)))];
                }),
      container("SequenceConstruct", {1, any_number}, constructed_fact, construct),
      container("SequenceEmpty", {0}, empty_fact,
                [](const Call& call) { return Tensor::sequence(empty_fact(call).type, {}); }),
      container("SequenceErase", {1, 2}, same_sequence, erase),
      container("SequenceInsert", {2, 3}, same_sequence, insert),
      container(
          "SequenceLength", {1},
          [](const Call& call) {
            item_type(call);
            return Fact{ElementType::Int64, Shape()};
          },
          [](const Call& call) {
            return Tensor::of<std::int64_t>({}, {std::ssize(items_of(call))});
          }),
      container(
          "SplitToSequence", {1, 2}, [](const Call& call) { return sequence_of(call.type(0)); },
          split),
      {.type = "SequenceMap",
       .inputs = {1, any_number},
       .outputs = {1, any_number},
       .produce = produce_map,
       .facts = map_facts,
       .body_inputs = map_body_inputs},
      container("Optional", {0, 1}, optional_fact,
                [](const Call& call) {
                  return call.has(0) ? call.value(0) : absent_optional(optional_fact(call).type);
                }),
      container("OptionalGetElement", {1}, element_fact, get_element),
      container(
          "OptionalHasElement", {0, 1},
          [](const Call&) {
            return Fact{ElementType::Bool, Shape()};
          },
          [](const Call& call) {
            return Tensor::of<bool>({}, {call.has(0) && !is_absent(call.value(0))});
          }),
  };
}

}  // namespace stagewise
