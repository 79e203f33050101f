#pragma once

#include <algorithm>

#include "tests/support/sketch.hpp"

namespace stagewise::test {

/// A body reads the outer graph's tensors by name. Its own get names that those do not have.
struct Body : Sketch {
  explicit Body(std::string own_prefix) : prefix(std::move(own_prefix)) {}

  OperandIndex outer(const std::string& name) {
    outer_names.push_back(name);
    return graph.add_operand(name);
  }
  OperandIndex formal() {
    return graph.inputs.emplace_back(graph.add_operand(std::to_string(graph.names.size())));
  }

  std::shared_ptr<const Graph> giving(const std::vector<OperandIndex>& outputs) {
    graph.outputs = outputs;
    for (std::string& name : graph.names) {
      name.insert(0, std::ranges::count(outer_names, name) > 0 ? "" : prefix);
    }
    return std::make_shared<const Graph>(graph);
  }

  std::string prefix;
  std::vector<std::string> outer_names;
};

inline Tensor flag(bool value) {
  return Tensor::of<bool>({}, {value});
}

inline Tensor count(std::int64_t value) {
  return Tensor::of<std::int64_t>({}, {value});
}

/// "y" is 1 if "go" is false, and otherwise never comes.
inline Sketch endless_loop() {
  Sketch model;
  Body body("body.");
  body.formal();
  const auto goes_on = body.formal();
  const auto start = body.formal();
  model.output(model.named("y", "Loop", {{}, model.input("go", flag(true)), model.scalar(1)},
                           {{"body", body.giving({goes_on, start})}}));
  return model;
}

/// It starts with x, and for n trips appends the outer "doubled" if the trip is even and the outer
/// weight if not. It also stacks the trips' numbers.
inline Sketch growing_loop() {
  Sketch model;
  const auto x = model.input("x", floats({1}), Shape{free_size});
  model.graph.add_operand("weight", Fact::of(floats({7})));
  model.named("doubled", "Add", {x, x});
  Body even("even.");
  Body odd("odd.");
  Body body("body.");
  const auto trip = body.formal();
  const auto goes_on = body.formal();
  const auto so_far = body.formal();
  const auto is_even = body.add(
      "Equal", {body.add("Mod", {trip, body.constant(count(2))}), body.constant(count(0))});
  const auto next = body.add("If", {is_even},
                             {{"then_branch", even.giving({even.outer("doubled")})},
                              {"else_branch", odd.giving({odd.outer("weight")})}});
  const auto longer = body.add("Concat", {so_far, next}, {{"axis", std::int64_t{0}}});
  const auto all = model.named("all", "Loop", {model.input("n", count(0)), {}, x},
                               {{"body", body.giving({goes_on, longer, trip})}});
  const auto trips = model.extra_output();
  model.output(model.named("y", "Neg", {all}));
  model.output(model.named("trips", "Identity", {trips}));
  return model;
}

}  // namespace stagewise::test
