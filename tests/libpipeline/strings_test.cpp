// Tensors of strings, through the API and the wire.

#include "graph/tensor/strings.hpp"

#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/ways.hpp"

namespace stagewise::test {
namespace {

Tensor varied_strings() {
  return string_tensor({2, 2}, {"", "naïve \"Straße\"\n", std::string(300, 'x'), "日本 語"});
}

/// "y" is each string of "x" and a mark, transposed.
Sketch exclaimer() {
  Sketch model;
  const auto marked = model.add("StringConcat", {model.input("x", varied_strings()),
                                                 model.constant(string_tensor({}, {"!"}))});
  model.output(model.named("y", "Transpose", {marked}));
  return model;
}

TEST_CASE("a tensor of strings owns its characters") {
  std::string text(100, 'a');
  const Tensor tensor = Tensor::of<std::string_view>({1}, {text});
  text.assign(100, 'b');
  CHECK_EQ(tensor.values<std::string_view>()[0], std::string(100, 'a'));
  std::string_view view = text;
  CHECK_REFUSED(Tensor::borrow(ElementType::String, {1}, &view), "strings cannot be borrowed");
}

TEST_CASE("strings pass between stages and workers") {
  Sketch model = exclaimer();
  const auto words = model.add("StringSplit", {model.graph.outputs[0]});
  model.output(model.extra_output());
  model.output(model.add("Concat", {words, words}, {{"axis", 0}}));
  model.output(model.add("Equal", {words, model.constant(string_tensor({}, {"日本"}))}));
  check_all_ways(model);
}

TEST_CASE("a result keeps its strings when its request and its pipeline have gone") {
  Sketch model;
  model.output(model.named("y", "Identity", {model.input("x", varied_strings())}));
  const Tensors result = load_sketch(model).run({{"x", varied_strings()}});
  CHECK_RIGHT(result.at("y"), varied_strings());
}

TEST_CASE("strings where numbers belong are refused") {
  CHECK_REFUSED(evaluate_one("Cast", {string_tensor({1}, {"1.5x"})}, {{"to", 1}}),
                "the string \"1.5x\" is not a number");
  CHECK_REFUSED(evaluate_one("Add", {varied_strings(), varied_strings()}), "string");
  CHECK_REFUSED(evaluate_one("RegexFullMatch", {varied_strings()}, {{"pattern", "(a"}}),
                "the pattern \"(a\" is not valid");
}

}  // namespace
}  // namespace stagewise::test
