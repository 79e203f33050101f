#include "tests/libpipeline/cli/workplace.hpp"

namespace stagewise::test {

Workplace::Workplace() {
  Sketch model;
  const auto x = model.input("x", random_floats({1, 3}, 1), Shape{free_size, 3});
  model.output(
      model.named("y", "Add", {model.named("b", "Neg", {model.named("a", "Neg", {x})}), x}));
  model.save(*this / "model.onnx");
}

}  // namespace stagewise::test
