// Run on a device where there is one, and on the simulator.

#include <algorithm>

#include "graph/partition/compiled_plan.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/threads.hpp"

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

struct AttentionCase {
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t key_depth;
  std::int64_t value_depth;
  /// Empty for none.
  Shape mask;
  bool clears_nan = false;
};

/// Two items of three heads, whose keys and values come from sibling layers.
Sketch attention(const AttentionCase& sizes) {
  Sketch model;
  const auto heads = [&](OperandIndex x, std::int64_t depth, const Integers& order) {
    const auto weights = model.add("Div", {model.weights({8, 3 * depth}), model.scalar(2)});
    x = model.add("Add", {model.add("MatMul", {x, weights}), model.weights({3 * depth})});
    return model.add("Transpose", {model.add("Reshape", {x, model.list({0, 0, 3, depth})})},
                     {{"perm", order}});
  };
  const auto memory = model.input({2, sizes.keys, 8});
  auto y =
      model.add("MatMul", {heads(model.input({2, sizes.queries, 8}), sizes.key_depth, {0, 2, 1, 3}),
                           heads(memory, sizes.key_depth, {0, 2, 3, 1})});
  y = model.add("Div", {y, model.scalar(std::sqrt(static_cast<float>(sizes.key_depth)))});
  if (!sizes.mask.empty()) {
    // It hides the first 70 scores: all of some rows, or more than a tile of one.
    Tensor mask = random_floats(sizes.mask, 1);
    std::fill_n(mask.values<float>().begin(), 70, -INFINITY);
    y = model.add("Add", {y, model.input(mask)});
  }
  y = model.add("Softmax", {y});
  if (sizes.clears_nan) {
    y = model.add("Where", {model.add("IsNaN", {y}), model.scalar(0), y});
  }
  model.output(model.add("MatMul", {y, heads(memory, sizes.value_depth, {0, 2, 1, 3})}));
  return model;
}

TEST_SUITE("cuda") {
  TEST_CASE("convolutional networks and transformers run wholly on the device") {
    if (const auto cuda = backend_under_test()) {
      for (const Sketch& model : {convolutional(), transformer(1), transformer(3)}) {
        check_on(*cuda, model);
      }
    }
  }

  TEST_CASE("convolutions of one pixel are right with strides, padding and residuals") {
    const auto cuda = backend_under_test();
    if (!cuda) {
      return;
    }
    for (const auto& [shape, attributes] : std::vector<std::pair<Shape, Attributes>>{
             {{2, 5, 7, 6}, {}},
             {{2, 5, 7, 6}, {{"strides", Integers{2, 3}}}},
             {{2, 5, 7, 6}, {{"pads", Integers{0, 1, 0, 0}}}},
             {{2, 5, 7}, {{"strides", Integers{2}}}},
         }) {
      Sketch model;
      const auto x = model.input(shape);
      const auto conv = [&, &own = attributes, rank = shape.size()] {
        Shape filters{8, 5};
        filters.resize(rank, 1);
        return model.add("Conv", {x, model.weights(filters), model.weights({8})}, own);
      };
      model.output(model.add("Relu", {model.add("Add", {conv(), conv()})}));
      check_on(*cuda, model);
    }
  }

  TEST_CASE("a tensor that is copied in pieces, by several threads, arrives whole") {
    if (const auto cuda = backend_under_test()) {
      const Sketch model = single_operation("Neg", {random_floats({1'200'001}, 1)});
      for (const int threads : {1, 4}) {
        Pipeline pipeline = load_sketch(model, {.threads = threads, .backends = {*cuda}});
        CHECK_RIGHT(pipeline.run(model.request), model.expected());
      }
    }
  }

  TEST_CASE("attention is right for any lengths, depths and masks") {
    const auto cuda = backend_under_test();
    if (!cuda) {
      return;
    }
    for (const AttentionCase& sizes : std::vector<AttentionCase>{
             {1, 1, 8, 8},
             {70, 9, 32, 32, {2, 1, 70, 9}},
             {70, 9, 16, 40, {70, 9}, true},
             {17, 131, 64, 64, {2, 1, 1, 131}},
             {5, 75, 128, 72, {3, 5, 75}, true},
             {80, 3, 24, 8, {80, 1}, true},
             {3, 128, 32, 32, {3, 128}},
             {5, 75, 136, 8, {75}},
             {0, 3, 8, 8},
         }) {
      INFO(sizes.queries, " queries, ", sizes.keys, " keys of ", sizes.key_depth);
      check_on(*cuda, attention(sizes));
    }
  }

  TEST_CASE("layers with one input are one product, whenever their results are needed") {
    const auto cuda = backend_under_test();
    if (!cuda) {
      return;
    }
    for (const Shape& shape : {Shape{5}, Shape{2, 3, 5}, Shape{0, 5}}) {
      Sketch model;
      const auto x = model.input(shape);
      const auto late = model.add("MatMul", {x, model.weights({5, 8})});
      const auto early = model.add("MatMul", {x, model.weights({5, 16})});
      model.output(early);
      model.output(model.add("Softmax", {early}));
      model.output(model.add("Add", {late, model.weights({8})}));
      check_on(*cuda, model);
      Pipeline pipeline = load_sketch(model, {.backends = {*cuda}});
      pipeline.start_profiling();
      pipeline.run(model.request);
      CHECK_EQ(pipeline.report().nodes.size(), 2);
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
        compiled.programs[SubgraphIndex(0)]->run({model.request.at("x")}, Threads(1));
    CHECK(storage_of(std::get<Tensor>(between.at(0))).device != nullptr);
    CHECK(storage_of(std::get<Tensor>(between.at(0))).layout == Layout::ChannelsLast);
    CHECK_RIGHT(
        std::get<Tensor>(compiled.programs[SubgraphIndex(1)]->run(between, Threads(1)).at(0)),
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

  TEST_CASE("a ReLU that is fused into a library's call keeps NaN") {
    const auto cuda = backend_under_test();
    if (!cuda) {
      return;
    }
    for (const bool is_conv : {false, true}) {
      INFO("of a convolution: ", is_conv);
      Sketch model;
      Tensor x = random_floats({2, 16, 8, 16}, 1);
      x.values<float>()[0] = NAN;
      const auto y = model.add(
          is_conv ? "Conv" : "MatMul",
          {model.input("x", x), model.weights(is_conv ? Shape{16, 16, 3, 3} : Shape{16, 16})});
      model.output(model.add("Relu", {y}));
      check_on(*cuda, model);
    }
  }

  TEST_CASE("pipelines come and go while another captures its graphs") {
    const auto cuda = backend_under_test();
    if (!cuda) {
      return;
    }
    const Sketch model = convolutional();
    const Tensors expected = model.expected();
    const auto come_and_go = [&] {
      std::vector<Tensors> results;
      for (int round = 0; round < 20; ++round) {
        Pipeline pipeline = load_sketch(model, {.backends = {*cuda}});
        std::generate_n(std::back_inserter(results), 3,
                        [&] { return pipeline.run(model.request); });
      }
      return results;
    };
    std::array<std::future<std::vector<Tensors>>, 3> threads;
    std::ranges::generate(threads, [&] { return std::async(std::launch::async, come_and_go); });
    for (auto& thread : threads) {
      for (const Tensors& result : thread.get()) {
        CHECK_RIGHT(result, expected);
      }
    }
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
