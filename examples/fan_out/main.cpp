// A function finds any number of hits, a model runs on each, and a gather brings them back.

#include <iostream>

#include <stagewise/stagewise.hpp>

using namespace stagewise;

namespace {

TensorInfo number_called(std::string name) {
  return {std::move(name), ElementType::Float32, Shape()};
}

std::vector<Tensors> find_positive(const Tensors& inputs) {
  std::vector<Tensors> hits;
  for (const float value : inputs.at("values").values<float>()) {
    if (value > 0) {
      hits.push_back({{"hit", Tensor::of<float>({}, {value})}});
    }
  }
  return hits;
}

}  // namespace

int main() try {
  const Module find =
      Module::fan_out({{"values", ElementType::Float32}}, {number_called("hit")}, find_positive);
  const Module scale = Module::operators({.inputs = {number_called("x"), number_called("by")},
                                          .nodes = {{"Mul", {"x", "by"}, {"y"}}},
                                          .outputs = {"y"}});
  Pipeline pipeline = Builder()
                          .add("find", find)
                          .add("scale", scale)
                          .add("all", Module::gather({number_called("scaled")}))
                          .input("values", {"find.values"})
                          .input("factor", {"scale.by"})
                          .connect("find.hit", "scale.x")
                          .connect("scale.y", "all.scaled")
                          .output("hits", "all.scaled")
                          .build();

  for (const std::vector<float>& values : {std::vector<float>{3, -1, 5}, {-2, 0, -4}}) {
    const Tensors request{{"values", Tensor::of({3}, values)},
                          {"factor", Tensor::of<float>({}, {10})}};
    const Tensor hits = pipeline.run(request).at("hits");
    std::cout << hits.size() << " hits:";
    for (const float hit : hits.values<float>()) {
      std::cout << ' ' << hit;
    }
    std::cout << '\n';
  }
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
