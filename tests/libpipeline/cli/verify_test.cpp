#include "libpipeline/io/npz.hpp"
#include "tests/libpipeline/cli/workplace.hpp"

namespace stagewise::test {
namespace {

TEST_CASE_FIXTURE(Workplace,
                  "verify passes a sound model, and names the first tensor that differs") {
  const Finished sound = stagewise({"verify", "model.onnx", "--stages", "3"});
  CHECK_EQ(sound.status, 0);
  CHECK_EQ(sound.output, "seeded random inputs: every output agrees\n");

  // In float32 the 1 is lost between the two large terms, and in the plain evaluation it is not.
  Sketch model;
  const auto before = model.named("before", "Neg", {model.input("x", random_floats({1, 3}, 1))});
  const auto sum =
      model.named("sum", "MatMul", {before, model.constant(Tensor::of<float>({3, 1}, {1, 1, 1}))});
  model.output(model.named("y", "Cos", {model.named("bounded", "Tanh", {sum})}));
  model.save(*this / "cancels.onnx");
  write_file(*this / "large.npy", npy_of(Tensor::of<float>({1, 3}, {1e9, 1, -1e9})));
  const Finished wrong = stagewise({"verify", "cancels.onnx", "large.npy"});
  CHECK_EQ(wrong.status, 1);
  CHECK_CONTAINS(
      wrong.output,
      R"(the first tensor that differs is "bounded", from MatMul "sum" fused with Tanh)");

  write_file(*this / "p.yaml",
             "stagewise: 1\ninputs: x\noutputs: {y: m.y}\n"
             "modules: {m: {model: cancels.onnx, inputs: {x: x}}}");
  CHECK_CONTAINS(stagewise({"verify", "p.yaml", "large.npy"}).output,
                 R"(output "y" differs: element 0)");
}

TEST_CASE_FIXTURE(Workplace, "a part of a model runs between any tensors") {
  save("in.npy", 5);
  CHECK_EQ(stagewise({"run", "model.onnx", "in.npy", "--inputs", "a", "--outputs", "b"}).output,
           "in.npy\n  b: float32 [1, 3] -0 -5 1\n");
}

TEST_CASE_FIXTURE(Workplace, "a sequence is numbered arrays in an archive") {
  Sketch model;
  const auto list = model.input("list", floats({}));
  model.graph.facts[list] = {.type = ElementType::Float32, .is_sequence = true};
  model.output(model.named("rest", "SequenceErase", {list}));
  model.save(*this / "erase.onnx");
  io::write_npz(*this / "in.npz",
                {{"list.0", floats({1})}, {"list.1", floats({2, 3})}, {"list.2", floats({})}});
  CHECK_EQ(stagewise({"run", "erase.onnx", "in.npz", "-o", "out"}).status, 0);
  CHECK_RIGHT(read_npz(*this / "out/in.npz"),
              {{"rest.0", floats({1})}, {"rest.1", floats({2, 3})}});
  CHECK_CONTAINS(stagewise({"run", "erase.onnx", "in.npz", "-o", "-"}).output,
                 R"("rest":[[1.0],[2.0,3.0]])");
}

}  // namespace
}  // namespace stagewise::test
