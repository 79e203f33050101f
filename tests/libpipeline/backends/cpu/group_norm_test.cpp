#include "tests/libpipeline/backends/cpu/tuned.hpp"

namespace stagewise::test {
namespace {

TEST_CASE("instance and group normalisation over one to three spatial axes") {
  for (const Shape& shape : {Shape{2, 6, 77}, Shape{1, 36, 30, 25}, Shape{2, 18, 3, 4, 5}}) {
    Sketch model;
    const auto x = model.input(shape);
    const auto numbers = [&] { return model.weights({shape[1]}); };
    model.output(model.add("InstanceNormalization", {x, numbers(), numbers()}));
    model.output(model.add(
        "Relu", {model.add("GroupNormalization", {x, numbers(), numbers()}, {{"num_groups", 3}})}));
    CHECK_EQ(implementations(model), "group_norm group_norm");
    check_tuned(model);
  }
}

TEST_CASE("group normalisation as PyTorch exports it is one kernel") {
  Sketch model;
  const auto grouped = model.add("Reshape", {model.input({2, 32, 9, 7}), model.list({0, 4, -1})});
  auto y = model.add("InstanceNormalization", {grouped, model.weights({4}), model.weights({4})});
  y = model.add("Reshape", {y, model.list({2, 32, 9, 7})});
  y = model.add("Add",
                {model.add("Mul", {y, model.weights({32, 1, 1})}), model.weights({32, 1, 1})});
  model.output(model.add("Mul", {y, model.add("Sigmoid", {y})}));
  CHECK_EQ(implementations(model), "group_norm");
  check_tuned(model);
}

}  // namespace
}  // namespace stagewise::test
