// Two streams through one pipeline, each with a running total of its own.

#include <iostream>

#include <stagewise/stagewise.hpp>

using namespace stagewise;

int main() try {
  const Module sum =
      Module::operators({.inputs = {{"x", ElementType::Float32}, {"before", ElementType::Float32}},
                         .nodes = {{"Add", {"x", "before"}, {"after"}}},
                         .outputs = {"after"}});
  Pipeline pipeline = Builder()
                          .add("sum", sum)
                          .input("x", {"sum.x"})
                          .state("sum.after", "sum.before", Tensor::of<float>({}, {0}))
                          .output("total", "sum.after")
                          .build();

  Stream small = pipeline.open_stream();
  Stream large = pipeline.open_stream();
  std::vector<std::future<Tensors>> results;
  const auto add = [&](Stream& stream, float value) {
    results.push_back(stream.submit({{"x", Tensor::of<float>({}, {value})}}));
  };
  add(small, 1);
  add(large, 100);
  add(small, 2);
  add(large, 200);
  small.reset();
  add(small, 5);
  for (auto& result : results) {
    std::cout << result.get().at("total").values<float>()[0] << ' ';
  }
  std::cout << '\n';
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
