// Run on a device where there is one, and on the simulator.

#include <algorithm>

#include "graph/partition/compiled_plan.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::test {
namespace {

/// Of 11 bits, through a few layers.
constexpr Tolerance rounded{.relative = 0, .scaled = 1e-2};

/// Wholly on the device, in each precision, and often enough for its graphs to be replayed.
void check_on(const std::string& backend, const Sketch& model) {
  const Tensors expected = model.expected();
  for (const Precision precision :
       {Precision::Float32, Precision::TensorFloat32, Precision::Float16}) {
    INFO("precision ", static_cast<int>(precision));
    Pipeline pipeline = load_sketch(model, {.backends = {backend}, .precision = precision});
    std::vector<std::future<Tensors>> results(12);
    std::ranges::generate(results, [&] { return pipeline.submit(model.request); });
    for (auto& result : results) {
      CHECK_RIGHT(result.get(), expected, precision == Precision::Float32 ? Tolerance() : rounded);
    }
  }
}

Sketch convolutional() {
  Sketch model;
  const auto conv = [&](OperandIndex x, const Shape& weights, const Attributes& attributes = {}) {
    return model.add("Conv",
                     {x, model.add("Div", {model.weights(weights), model.scalar(4)}),
                      model.weights({weights[0]})},
                     attributes);
  };
  const Integers same{1, 1, 1, 1};
  auto y = conv(model.input("x", random_floats({2, 3, 13, 12}, 1), Shape{free_size, 3, 13, 12}),
                {8, 3, 3, 2}, {{"pads", Integers{0, 1, 2, 0}}, {"strides", Integers{2, 1}}});
  const auto skip = model.named("pooled", "MaxPool", {model.add("Relu", {y})},
                                {{"kernel_shape", Integers{3, 3}}, {"pads", same}});
  y = model.add("Relu", {model.add("Add", {conv(skip, {8, 8, 3, 3}, {{"pads", same}}), skip})});
  y = model.add("Relu",
                {model.add("Add", {conv(y, {8, 4, 1, 1}, {{"group", std::int64_t{2}}}), y})});
  y = model.add("Clip", {conv(y, {8, 1, 3, 3}, {{"group", std::int64_t{8}}, {"pads", same}}),
                         model.scalar(0), model.scalar(6)});
  y = model.add("HardSwish", {conv(y, {16, 8, 2, 2}, {{"dilations", Integers{2, 2}}})});
  y = model.add("Flatten", {model.add("GlobalAveragePool", {y})});
  model.output(model.named("y", "Gemm", {y, model.weights({5, 16}), model.weights({5})},
                           {{"transB", std::int64_t{1}}}));
  return model;
}

Sketch transformer(std::int64_t items) {
  Sketch model;
  Tensor mask(ElementType::Int64, {items, 5});
  std::fill_n(mask.values<std::int64_t>().begin(), 4, 1);
  Tensor ids = mask.clone();
  ids.values<std::int64_t>()[1] = -2;
  const auto hidden = model.add(
      "LayerNormalization", {model.add("Gather", {model.weights({9, 8}), model.input("ids", ids)}),
                             model.weights({8}), model.weights({8})});
  const auto dense = [&](OperandIndex x) {
    return model.add("Add", {model.add("MatMul", {x, model.weights({8, 8})}), model.weights({8})});
  };
  const auto heads = [&](const Integers& order) {
    return model.add("Transpose", {model.add("Reshape", {dense(hidden), model.list({0, 0, 2, 4})})},
                     {{"perm", order}});
  };
  auto hides =
      model.add("Cast", {model.add("Unsqueeze", {model.input("mask", mask), model.list({1, 2})})},
                {{"to", std::int64_t{1}}});
  hides = model.add("Mul", {model.add("Sub", {model.scalar(1), hides}), model.scalar(-3e38F)});
  auto y = model.add(
      "Div", {model.add("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})}), model.scalar(2)});
  y = model.add("MatMul",
                {model.add("Softmax", {model.add("Add", {y, hides})}), heads({0, 2, 1, 3})});
  y = model.add("Reshape", {model.add("Transpose", {y}, {{"perm", Integers{0, 2, 1, 3}}}),
                            model.add("Shape", {hidden})});
  model.output(model.named("y", "Gelu", {model.add("Add", {dense(y), hidden})}));
  return model;
}

struct OneThread : RunContext {
  int parallelism() const override { return 1; }
};

TEST_SUITE("cuda") {
  TEST_CASE("convolutional networks and transformers run wholly on the device") {
    if (const auto cuda = backend_under_test()) {
      for (const Sketch& model : {convolutional(), transformer(1), transformer(3)}) {
        check_on(*cuda, model);
      }
    }
  }

  TEST_CASE("random placements over cpu and the device") {
    if (const auto cuda = backend_under_test()) {
      check_random_placements({"cpu", *cuda}, 100);
      check_random_placements({*cuda}, 100);
    }
  }

  TEST_CASE(
      "a tensor between two of its stages stays on the device, and they wait on side threads") {
    const auto cuda = backend_under_test();
    if (!cuda) {
      return;
    }
    const Sketch model = convolutional();
    const CutOptions cuts{.cuts = {"pooled"}, .preferences = {{*cuda}}};
    const Backends backends = backends_for(cuts);
    const CompiledPlan compiled = compile_graph(model.simplified(), backends, cuts);
    CHECK(compiled.plan.subgraphs[SubgraphIndex(0)].scheduling.execution == Execution::Blocking);
    const auto between =
        compiled.programs[SubgraphIndex(0)]->run({model.request.at("x")}, OneThread());
    CHECK(storage_of(std::get<Tensor>(between.at(0))).device != nullptr);
    CHECK(storage_of(std::get<Tensor>(between.at(0))).layout == Layout::ChannelsLast);
    CHECK_RIGHT(
        std::get<Tensor>(compiled.programs[SubgraphIndex(1)]->run(between, OneThread()).at(0)),
        model.expected().at("y"));
  }

  TEST_CASE("modules on the device chain, batch and are profiled") {
    const auto cuda = backend_under_test();
    if (!cuda) {
      return;
    }
    const Sketch model = convolutional();
    const OperatorGraph negate{.inputs = {{"x", ElementType::Float32, Shape{free_size, 3, 13, 12}}},
                               .nodes = {{"Neg", {"x"}, {"y"}}},
                               .outputs = {"y"}};
    Pipeline pipeline = Builder()
                            .add("once", Module::operators(negate))
                            .add("twice", Module::operators(negate, {.backends = {*cuda + ":0"}}))
                            .add("net", Module::model(model.save(Folder() / "model.onnx"),
                                                      {.batching = {.size = 3}}))
                            .input("x", {"once.x"})
                            .connect("once.y", "twice.x")
                            .connect("twice.y", "net.x")
                            .output("y", "net.y")
                            .build({.backends = {*cuda + ":0"}});
    pipeline.start_profiling();
    std::vector<std::future<Tensors>> results(8);
    std::ranges::generate(results, [&] { return pipeline.submit(model.request); });
    for (auto& result : results) {
      CHECK_RIGHT(result.get(), model.expected());
    }
    const Report report = pipeline.report();
    CHECK_EQ(report.nodes.at(2).implementation, "cudnn");
    CHECK_GT(report.nodes.at(2).seconds, 0);
  }

  TEST_CASE("a wrong index, or too little memory, fails only its own request") {
    const auto cuda = backend_under_test();
    if (!cuda) {
      return;
    }
    const Sketch model = transformer(1);
    Pipeline pipeline = load_sketch(model, {.backends = {*cuda}});
    Tensors wrong = model.request;
    wrong["ids"] = Tensor::of<std::int64_t>({1, 5}, {0, 0, 9, 0, 0});
    for (int round = 0; round < 3; ++round) {
      CHECK_REFUSED(pipeline.run(wrong), "an index is out of range for an axis of size 9");
      CHECK_RIGHT(pipeline.run(model.request), model.expected());
    }

    // Sixty outer products that are all alive at once, of 4 GiB each for the longer input.
    Sketch greedy;
    const auto x = greedy.input("x", random_floats({3, 1}, 1), Shape{free_size, 1});
    std::vector<OperandIndex> squares(60);
    std::ranges::generate(squares, [&] {
      return greedy.add("Mul", {x, greedy.add("Transpose", {x})});
    });
    OperandIndex sum = squares[0];
    for (const OperandIndex square : squares) {
      sum = greedy.add("Add", {square, sum});
    }
    greedy.output(greedy.add("ReduceSum", {sum}));
    Pipeline limited = load_sketch(greedy, {.backends = {*cuda}});
    CHECK_REFUSED(limited.run({{"x", random_floats({32'768, 1}, 1)}}),
                  "of device memory: out of memory");
    CHECK_RIGHT(limited.run(greedy.request), greedy.expected());
  }

  TEST_CASE("a device that is not there, and an operator without a kernel, are named") {
    if (const auto cuda = backend_under_test()) {
      const Sketch model = single_operation("Softsign", {floats({1})});
      CHECK_REFUSED(load_sketch(model, {.backends = {*cuda + ":99", "cpu"}}),
                    "there is no device 99");
      CHECK_REFUSED(load_sketch(model, {.backends = {*cuda + ":first"}}), "the number of a device");
      CHECK_REFUSED(load_sketch(model, {.backends = {*cuda}}),
                    "Softsign, for which it has no kernel");
    }
  }
}

}  // namespace
}  // namespace stagewise::test
