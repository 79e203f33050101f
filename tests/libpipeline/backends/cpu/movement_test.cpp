#include <algorithm>

#include "tests/libpipeline/backends/cpu/tuned.hpp"

namespace stagewise::test {
namespace {

constexpr Tolerance exact{0, 0, 0};

TEST_CASE("transposes in every order of four axes") {
  Integers order{0, 1, 2, 3};
  do {
    INFO("order ", list_to_string(order));
    for (const Shape& shape : {Shape{2, 19, 5, 9}, Shape{1, 3, 8, 1}}) {
      check_tuned("Transpose", {random_floats(shape, 1)}, {{"perm", order}}, exact);
    }
  } while (std::next_permutation(order.begin(), order.end()));
  check_tuned("Transpose", {random_floats({259, 531}, 1)}, {}, exact);
  check_tuned("Transpose", {random_floats({3, 531}, 1)}, {}, exact);
}

TEST_CASE("elements of every width are moved bit for bit") {
  Tensor source(ElementType::Int64, {3, 9, 11});
  std::int64_t next = 0x7f80'0001'7f80'0001;  // As floats, these would be signalling NaNs.
  std::ranges::generate(source.values<std::int64_t>(), [&] { return next++; });
  for (const ElementType type :
       {ElementType::UInt8, ElementType::Int16, ElementType::Int32, ElementType::Int64}) {
    check_tuned("Transpose", {converted(source, type)}, {{"perm", Integers{2, 0, 1}}});
  }
}

TEST_CASE("joining, splitting and slicing along every axis") {
  for (const std::int64_t axis : {0, 1, 2, 3}) {
    Sketch model;
    Shape shape{3, 6, 4, 5};
    const auto x = model.input(shape);
    shape[axis] = 0;
    const auto empty = model.input(shape);
    shape[axis] = 2;
    const auto joined = model.add("Concat", {x, empty, model.weights(shape), x}, {{"axis", axis}});
    model.output(joined);
    model.output(model.add("Split", {joined}, {{"axis", axis}, {"num_outputs", 3}}));
    model.output(model.extra_output());
    model.output(model.extra_output());
    for (const std::int64_t step : {1, 2, -1}) {
      const auto start = model.list({step > 0 ? 0 : 2});
      const auto end = model.list({step > 0 ? -1 : -100});
      model.output(model.add("Slice", {x, start, end, model.list({axis}), model.list({step})}));
    }
    check_tuned(model, exact);
  }
}

TEST_CASE("every other element of a long line, up to its last") {
  check_tuned(
      "Slice",
      {random_floats({3, 67}, 1), integers({0}), integers({67}), integers({1}), integers({2})}, {},
      exact);
}

TEST_CASE("an output that is the start of a larger value gets no more than its own elements") {
  Sketch model;
  const auto whole = model.add("Neg", {model.input({300, 400})});
  model.output(model.add("Slice", {whole, model.list({0}), model.list({1})}));
  check_tuned(model, exact);
}

TEST_CASE("views of values in either layout") {
  Sketch model;
  const auto x = model.input({2, 3, 4, 5});
  const auto same = model.add("Identity", {x});
  model.output(same);
  model.output(model.add("Reshape", {same, model.list({6, 20})}));
  model.output(model.add("Flatten", {model.add("Neg", {x})}));
  check_tuned(model, exact);
}

TEST_CASE("padding with a constant, on every axis and of any type") {
  for (const Tensor& input :
       {random_floats({2, 3, 4, 5}, 1), random_floats({2, 3, 0, 5}, 1),
        converted(random_bytes(ElementType::Int8, {1, 2, 3, 2}, 1), ElementType::Int16)}) {
    for (const Integers& pads : {Integers{0, 0, 1, 2, 0, 0, 3, 0}, Integers{1, 2, 0, 0, 0, 1, 1, 1},
                                 Integers{0, -1, 1, 0, 0, 0, 0, 1}}) {
      Sketch model;
      const auto filler = model.constant(converted(floats({-7}), input.type()));
      model.output(model.add("Pad", {model.input(input), model.list(pads), filler}));
      CHECK_EQ(implementations(model), pads[1] < 0 ? "plain" : "pad");
      check_tuned(model);
    }
  }
}

}  // namespace
}  // namespace stagewise::test
