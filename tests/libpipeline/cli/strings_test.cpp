#include "graph/tensor/strings.hpp"

#include "tests/libpipeline/cli/workplace.hpp"

namespace stagewise::test {
namespace {

TEST_CASE_FIXTURE(Workplace, "the command reads and writes strings") {
  const Tensor words = string_tensor({2, 1}, {"naïve \"Straße\"\n", "日本"});
  Sketch model;
  model.output(model.named("y", "StringConcat",
                           {model.input("x", words), model.constant(string_tensor({}, {"!"}))}));
  model.save(*this / "text.onnx");
  write_file(*this / "in.npy", npy_of(words));
  CHECK_EQ(stagewise({"run", "text.onnx", "in.npy", "-o", "out"}).status, 0);
  CHECK_RIGHT(read_npz(*this / "out/in.npz"), model.expected());
  CHECK_EQ(stagewise({"run", "text.onnx", "in.npy", "-o", "out.jsonl"}).status, 0);
  CHECK_CONTAINS(read_file(*this / "out.jsonl"), R"(["naïve \"Straße\"\n!"],["日本!"])");
  CHECK_CONTAINS(stagewise({"run", "text.onnx", "in.npy", "-o", "out.npy"}).errors,
                 "holds strings");
  CHECK_EQ(stagewise({"verify", "text.onnx"}).output,
           "seeded random inputs: every output agrees\n");
}

}  // namespace
}  // namespace stagewise::test
