// Three modules fed by two global inputs, with weights that change while the pipeline runs.

#include <iostream>
#include <numeric>

#include <stagewise/stagewise.hpp>

using namespace stagewise;

namespace {

TensorInfo pair_called(std::string name) {
  return {std::move(name), ElementType::Float32, Shape{2}};
}

Tensors add_up(const Tensors& inputs) {
  const auto values = inputs.at("values").values<float>();
  return {{"sum", Tensor::of<float>({}, {std::reduce(values.begin(), values.end())})}};
}

}  // namespace

int main() try {
  const Module scale = Module::operators({.inputs = {pair_called("x")},
                                          .weights = {{"factor", Tensor::of<float>({}, {1})}},
                                          .nodes = {{"Mul", {"x", "factor"}, {"y"}}},
                                          .outputs = {"y"}});
  const Module mix =
      Module::operators({.inputs = {pair_called("a"), pair_called("b"), pair_called("c")},
                         .nodes = {{"Sum", {"a", "b", "c"}, {"y"}}},
                         .outputs = {"y"}});
  const Module total =
      Module::function({pair_called("values")}, {{"sum", ElementType::Float32}}, add_up);

  Pipeline pipeline = Builder()
                          .add("scale", scale)
                          .add("mix", mix)
                          .add("total", total)
                          .input("data_a", {"scale.x", "mix.a"})
                          .input("data_b", {"mix.b"})
                          .connect("scale.y", "mix.c")
                          .connect("mix.y", "total.values")
                          .output("total", "total.sum")
                          .parameters("gain", "scale")
                          .build();

  const Tensors request{{"data_a", Tensor::of<float>({2}, {1, 2})},
                        {"data_b", Tensor::of<float>({2}, {10, 20})}};
  auto before = pipeline.submit(request);
  pipeline.set_params("gain", {{"factor", Tensor::of<float>({}, {100})}});
  auto after = pipeline.submit(request);
  for (const Tensors& result : {before.get(), after.get()}) {
    std::cout << "total " << result.at("total").values<float>()[0] << '\n';
  }
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
