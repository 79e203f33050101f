#include <iostream>

#include <stagewise/stagewise.hpp>

int main() try {
  auto pipeline = stagewise::load("examples/fashion_mnist/model.onnx", {.stages = 3});

  std::vector<std::future<stagewise::Tensors>> results;
  for (const float shade : {0.0F, 0.5F, 1.0F}) {
    const auto image = stagewise::Tensor::of({1, 1, 28, 28}, std::vector(784, shade));
    results.push_back(pipeline.submit({{"image", image}}));
  }
  for (auto& result : results) {
    const stagewise::Tensor logits = result.get().at("logits");
    std::cout << logits.size() << " scores, the first " << logits.values<float>()[0] << '\n';
  }
} catch (const stagewise::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
