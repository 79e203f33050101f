// Loads the pipeline file in the current folder, and runs it once.

#include <iostream>

#include <stagewise/stagewise.hpp>

int main() try {
  stagewise::Pipeline pipeline = stagewise::load("pipeline.yaml");
  const auto result = pipeline.run({{"scores", stagewise::Tensor::of<float>({3}, {1, 4, 2})}});
  std::cout << "best " << result.at("best").values<float>()[0] << '\n';
} catch (const stagewise::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
