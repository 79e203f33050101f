// Outputs in the caller's buffers, and inputs that are read where they lie.

#include <stagewise/stagewise.hpp>

#include "libpipeline/api/load.hpp"
#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "libpipeline/backends/plain/plain_backend.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/control_flow.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/ways.hpp"

namespace stagewise::test {
namespace {

const void* address(const Tensor& tensor) {
  return tensor.bytes().data();
}

/// The cpu backend, which notes where each stage has left each of its outputs.
class Watched : public Backend {
 public:
  using Addresses = std::map<std::string, const void*>;

  std::string name() const override { return cpu_->name(); }
  std::optional<std::string> decline(const Graph& graph, const Operation& one) const override {
    return cpu_->decline(graph, one);
  }
  std::vector<FusionGroup> fusion_groups(const Graph& graph, const Facts& typical) const override {
    return cpu_->fusion_groups(graph, typical);
  }
  std::shared_ptr<const Program> compile(Graph graph, const std::vector<PortUse>& outputs,
                                         const Tuning& tuning) const override {
    const auto program = std::make_shared<Noting>();
    program->names = graph.names_of(graph.outputs);
    program->inner = cpu_->compile(std::move(graph), outputs, tuning);
    program->seen = seen;
    return program;
  }

  std::shared_ptr<Addresses> seen = std::make_shared<Addresses>();

 private:
  struct Noting : Program {
    std::vector<Value> run(const std::vector<Value>& inputs,
                           const RunContext& context) const override {
      return run_into(inputs, {}, context);
    }
    std::vector<Value> run_into(const std::vector<Value>& inputs,
                                std::span<const Tensor> destinations,
                                const RunContext& context) const override {
      std::vector<Value> outputs = inner->run_into(inputs, destinations, context);
      for (std::size_t port = 0; port < outputs.size(); ++port) {
        (*seen)[names[port]] = address(std::get<Tensor>(outputs[port]));
      }
      return outputs;
    }

    std::vector<std::string> names;
    std::shared_ptr<const Program> inner;
    std::shared_ptr<Addresses> seen;
  };

  std::shared_ptr<const Backend> cpu_ = make_cpu_backend();
};

struct Watch {
  Watch(const Sketch& model, const std::vector<std::string>& cuts)
      : pipeline(load_model(model.save(Folder() / "model.onnx"), {backend},
                            {.executor = ExecutorKind::Linear}, {.cuts = {.cuts = cuts}})) {}

  const void* at(const std::string& name) const { return backend->seen->at(name); }

  /// As "port<input" and "port>output".
  std::set<std::string> marks() const {
    std::set<std::string> all;
    for (const auto& [port, inputs, output] : pipeline.plan().shared) {
      const std::string& name = pipeline.plan().stages[port.stage].outputs[port.port];
      for (const std::string& input : inputs) {
        all.insert(fmt::format("{}<{}", name, input));
      }
      if (output) {
        all.insert(name + '>' + *output);
      }
    }
    return all;
  }

  std::shared_ptr<Watched> backend = std::make_shared<Watched>();
  Pipeline pipeline;
};

Tensors plain_results(const Sketch& model, const Tensors& request) {
  return load_model(model.save(Folder() / "model.onnx"), {make_plain_backend()},
                    {.executor = ExecutorKind::Linear}, {})
      .run(request);
}

Tensors buffers_for(const Sketch& model) {
  Tensors buffers;
  for (const auto& [name, tensor] : plain_results(model, model.request)) {
    buffers[name] = Tensor(tensor.type(), tensor.shape());
  }
  return buffers;
}

void check_bound(Pipeline& pipeline, const Sketch& model, const Tensors& request,
                 const RequestOptions& options) {
  Tensors before;
  for (const auto& [name, tensor] : request) {
    before[name] = tensor.clone();
  }
  const Tensors results = pipeline.run(request, options);
  for (const auto& [name, expected] : plain_results(model, before)) {
    CHECK_RIGHT(results.at(name), expected);
  }
  for (const auto& [name, buffer] : options.into) {
    CHECK_EQ(address(results.at(name)), address(buffer));
  }
  for (const auto& [name, tensor] : request) {
    CHECK_RIGHT(tensor, before.at(name));
  }
}

/// x -> flat -> made -> column -> y, where only "made" computes.
Sketch between_views() {
  Sketch model;
  const auto x = model.input("x", random_floats({2, 3}, 1), Shape{free_size, 3});
  const auto made =
      model.named("made", "Neg", {model.named("flat", "Reshape", {x, model.list({-1})})});
  const auto column = model.named("column", "Unsqueeze", {made, model.list({1})});
  model.output(model.named("y", "Identity", {column}));
  return model;
}

TEST_CASE("views of an input and of an output are the caller's memory, across cuts") {
  const Sketch model = between_views();
  Watch watch(model, {"flat", "made", "column"});
  CHECK(watch.marks() == std::set<std::string>{"flat<x", "made>y", "column>y", "y>y"});

  std::array<float, 6> memory{};
  const Tensors into{{"y", Tensor::borrow(ElementType::Float32, {6, 1}, memory.data())}};
  check_bound(watch.pipeline, model, model.request, {.into = into});
  CHECK_EQ(watch.at("flat"), address(model.request.at("x")));
  for (const char* const name : {"made", "column", "y"}) {
    CHECK_EQ(watch.at(name), memory.data());
  }

  // Nothing keeps the buffer for a later request.
  memory.fill(7);
  check_bound(watch.pipeline, model, model.request, {});
  CHECK_EQ(std::ranges::count(memory, 7), 6);
}

TEST_CASE("a request that can be stopped has its buffers written only when it succeeds") {
  const Sketch model = between_views();
  Watch watch(model, {"made"});
  const Tensors into = buffers_for(model);
  const std::stop_source source;
  check_bound(watch.pipeline, model, model.request, {.into = into, .stop = source.get_token()});
  CHECK_NE(watch.at("made"), address(into.at("y")));
}

/// "either" is "made" or else its square, and "same" is "other" after any number of trips.
Sketch through_control_flow() {
  Sketch model;
  const auto x = model.input("x", floats({1, 2, 3}));
  const auto condition = model.input("condition", flag(true));
  model.named("made", "Neg", {x});
  Body pass("pass.");
  Body square("square.");
  const auto factor = square.outer("made");
  const auto either =
      model.named("either", "If", {condition},
                  {{"then_branch", pass.giving({pass.add("Identity", {pass.outer("made")})})},
                   {"else_branch", square.giving({square.add("Mul", {factor, factor})})}});
  model.output(model.named("y", "Identity", {either}));

  Body body("body.");
  body.formal();
  const auto goes_on = body.formal();
  const auto carried = body.formal();
  const auto from_input = body.formal();
  const auto other = model.named("other", "Add", {x, x});
  model.output(
      model.named("same", "Loop", {model.input("n", count(2)), {}, other, x},
                  {{"body", body.giving({goes_on, body.add("Identity", {carried}), from_input})}}));
  const auto still_input = model.extra_output();
  model.graph.names[still_input] = "still";
  model.output(model.named("z", "Abs", {still_input}));
  return model;
}

TEST_CASE("aliases are followed through control flow") {
  const Sketch model = through_control_flow();
  Watch watch(model, {});
  CHECK(watch.marks() == std::set<std::string>{"y>y", "z>z", "same>same", "other>same", "still<x"});
  const Tensors into = buffers_for(model);
  check_bound(watch.pipeline, model, model.request, {.into = into});
  CHECK_EQ(watch.at("other"), address(into.at("same")));
  CHECK_EQ(watch.at("same"), address(into.at("same")));
  CHECK_EQ(watch.at("still"), address(model.request.at("x")));
}

TEST_CASE("a branch computes straight into the caller's buffer") {
  Sketch model = through_control_flow();
  model.graph.outputs = {model.graph.operations[OperationIndex(1)].outputs[0]};
  model.request["condition"] = flag(false);
  Watch watch(model, {});
  const Tensors into = buffers_for(model);
  check_bound(watch.pipeline, model, model.request, {.into = into});
  CHECK_EQ(watch.at("either"), address(into.at("either")));
}

/// Outputs that are an input, a view of one, a constant, each other, and read further on.
Sketch entangled() {
  Sketch model;
  const auto x = model.input("x", random_floats({1, 4, 3, 3}, 1));
  const auto view = model.named("view", "Flatten", {x});
  const auto made = model.named("made", "Conv", {x, model.weights({4, 4, 1, 1})});
  const auto inner = model.named("inner", "Relu", {view});
  for (const OperandIndex output :
       {x, view, made, model.named("twin", "Identity", {made}), model.weights({2}),
        model.named("first", "Identity", {inner}), model.named("second", "Squeeze", {inner}),
        model.named("sum", "Add", {inner, view})}) {
    model.output(output);
  }
  return model;
}

TEST_CASE("every way of running fills any choice of buffers, and leaves the inputs alone") {
  for (const Sketch& model : {entangled(), through_control_flow()}) {
    const Folder folder;
    for (const Options& way : all_ways()) {
      INFO(describe(way));
      Pipeline pipeline = load(model.save(folder / "model.onnx"), way);
      const Tensors all = buffers_for(model);
      Tensors request = model.request;
      check_bound(pipeline, model, request, {.into = all});
      if (request.contains("condition")) {
        request["condition"] = flag(false);
      }
      for (const auto& buffer : all) {
        check_bound(pipeline, model, request, {.into = {buffer}});
      }
    }
  }
}

TEST_CASE("a function's output is copied to its buffer, and a stream's state never lies there") {
  const TensorInfo number{"x", ElementType::Float32, Shape{1}};
  const Module add = Module::operators({.inputs = {number, {"total", number.type, number.shape}},
                                        .nodes = {{"Add", {"x", "total"}, {"y"}}},
                                        .outputs = {"y"}});
  Pipeline pipeline = Builder()
                          .add("add", add)
                          .add("pass", Module::function({number}, {number}, std::identity()))
                          .input("x", {"add.x", "pass.x"})
                          .state("add.y", "add.total", floats({0}))
                          .output("total", "add.y")
                          .output("passed", "pass.x")
                          .build();
  Stream stream = pipeline.open_stream();
  Tensors into{{"total", floats({0})}, {"passed", floats({0})}};
  for (const float total : {2.0F, 4.0F, 6.0F}) {
    stream.submit({{"x", floats({2})}}, {.into = into}).get();
    CHECK_RIGHT(into.at("total"), floats({total}));
    CHECK_RIGHT(into.at("passed"), floats({2}));
    into.at("total").values<float>()[0] = 100;
  }
}

TEST_CASE("buffers that do not fit are refused by name") {
  const Sketch model = entangled();
  Pipeline pipeline = load_sketch(model);
  const Tensors all = buffers_for(model);
  const auto run = [&](const Tensors& into) { pipeline.run(model.request, {.into = into}); };
  CHECK_REFUSED(run({{"none", floats({1})}}), "unknown output \"none\"");
  CHECK_REFUSED(run({{"made", floats({1})}}), "the buffer for output \"made\" is float32 [1], but");
  CHECK_REFUSED(run({{"made", {}}}), "is no tensor");
  CHECK_REFUSED(run({{"made", model.request.at("x")}}), "shares memory with input \"x\"");
  CHECK_REFUSED(run({{"made", all.at("made")}, {"twin", all.at("made")}}),
                "\"made\" shares memory with that for \"twin\"");
  CHECK_REFUSED(pipeline.run(model.request, {.outputs = {"sum"}, .into = all}), "is not among");

  const Sketch free = between_views();
  CHECK_REFUSED(
      load_sketch(free).run(free.request, {.into = {{"y", Tensor(ElementType::Float32, {5, 1})}}}),
      "output \"y\" is float32 [6, 1], but its buffer is float32 [5, 1]");
}

}  // namespace
}  // namespace stagewise::test
