// A user's program for release 0.1.

#include <algorithm>
#include <iostream>
#include <source_location>

#include <stagewise/stagewise.hpp>

using namespace stagewise;

namespace {

using Floats = std::vector<float>;

void expect(bool holds, std::source_location place = std::source_location::current()) {
  if (!holds) {
    throw Error("line " + std::to_string(place.line()) + " does not hold", ErrorKind::Failed);
  }
}

bool has(const Tensors& outputs, const std::string& name, const Floats& values) {
  return std::ranges::equal(outputs.at(name).values<float>(), values);
}

Tensors request() {
  return {{"x", Tensor::of<float>({1, 3}, {-1, 1, 2})}};
}

void run_a_model() {
  Pipeline pipeline = load("model.onnx", {.stages = 2,
                                          .cuts = {"scaled"},
                                          .threads = 2,
                                          .in_flight = 4,
                                          .in_flight_bytes = 1 << 20,
                                          .executor = ExecutorKind::Dataflow,
                                          .backends = {"cpu"},
                                          .place = {{"Relu", "cpu"}},
                                          .precision = Precision::Float32,
                                          .low_memory = true,
                                          .failover = {.local_fallback = false, .tries = 3}});
  const Floats y{0, 3, 5};
  expect(pipeline.inputs().at(0).shape == Shape{free_size, 3} &&
         pipeline.optional_inputs().empty());
  expect(name_of(pipeline.outputs().at(0).type) == "float32" && pipeline.options().threads == 2);
  expect(pipeline.plan().stages.size() == 2 && pipeline.plan().outputs.at("y").stage == 1);

  pipeline.start_profiling(ProfileDetail::Kernels);
  expect(has(pipeline.submit(request()).get(), "y", y));
  pipeline.stop_profiling();
  Floats mine(3);
  pipeline.run(request(),
               {.outputs = {"y"},
                .into = {{"y", Tensor::borrow(ElementType::Float32, {1, 3}, mine.data())}}});
  expect(mine == y);
  const Report report = pipeline.report();
  expect(report.verdict.requests == 1 && report.stages.size() == 2 && !report.summary().empty());
  expect(pipeline.stage_loads().at(0).requests == 2 && pipeline.hosts().empty());

  Queue queue = pipeline.open_queue(Order::Completion);
  expect(queue.push(request(), {.when_full = WhenFull::Wait}) == 0);
  queue.close();
  expect(has(queue.pop().value().outputs, "y", y) && !queue.try_pop());
  Stepper stepper = pipeline.open_stepper();
  stepper.set_input("x", request().at("x"));
  stepper.run();
  expect(has(stepper.get_output(), "y", y) && !stepper.has_output());

  std::vector<ErrorKind> kinds;
  const Callback note = [&](const Result& result) { kinds.push_back(result.error.value().kind()); };
  const std::stop_source source;
  source.request_stop();
  pipeline.submit(request(), note, {.stop = source.get_token()});
  pipeline.drain();
  pipeline.submit(request(), note, {.deadline = std::chrono::steady_clock::now()});
  pipeline.close();
  expect(kinds == std::vector{ErrorKind::Cancelled, ErrorKind::TimedOut} &&
         pipeline.in_flight() == 0);
}

void open_files() {
  expect(load("model.onnx", {.plan = "plan.json"}).plan().stages.size() == 2);
  Pipeline pipeline = load(Module::pipeline("pipeline.yaml"));
  Stream stream = pipeline.open_stream();
  stream.submit(request());
  const Tensors second = stream.submit(request()).get();
  expect(has(second, "best", {22}) && has(second, "count", {7, 7, 7}));
  stream.reset();
  expect(has(stream.submit(request()).get(), "count", {3, 3, 3}));
}

void compose() {
  const TensorInfo row{"x", ElementType::Float32, Shape{1, 3}};
  const Function same = [](const Tensors& inputs) {
    return current_call().is_stopped ? Tensors() : inputs;
  };
  const FanOutFunction twice = [](const Tensors& inputs) { return std::vector{inputs, inputs}; };
  const Replacement no_relu = [](const Node&) {
    return Module::function({{"x", ElementType::Float32}}, {{"y", ElementType::Float32}},
                            [](const Tensors& inputs) {
                              return Tensors{{"y", inputs.at("x")}};
                            });
  };
  const Module sum = Module::operators({.inputs = {row, {"old", ElementType::Float32}},
                                        .nodes = {{"Add", {"x", "old"}, {"y"}}},
                                        .outputs = {"y"},
                                        .opset = 21});
  Pipeline pipeline =
      Builder()
          .add("same", Module::function({row}, {row}, same)
                           .with({.concurrency = 2, .runs_on = RunsOn::BlockingThread}))
          .add("twice", Module::fan_out({row}, {row}, twice))
          .add("model",
               Module::model("model.onnx", {.concurrency = 1, .replace = {{"Relu", no_relu}}}))
          .add("all", Module::gather({{"y", ElementType::Float32, Shape{1, 3}}}))
          .add("best", Module::builtin("top_k", {{"k", "1"}}))
          .add("sum", sum)
          .input("x", {"same.x", "sum.x"})
          .connect("same.x", "twice.x")
          .connect("twice.x", "model.x")
          .connect("model.y", "all.y")
          .connect("all.y", "best.scores")
          .state("best.values", "sum.old", Tensor::of<float>({1}, {10}))
          .parameters("gain", "model", {"w"})
          .output("all", "all.y")
          .output("sum", "sum.y")
          .build();
  Pipeline clone = pipeline.clone();
  pipeline.set_params("gain", {{"w", Tensor::of<float>({}, {3})}});
  expect(has(pipeline.run(request()), "all", {-2, 4, 7, -2, 4, 7}));
  const Tensors outputs = clone.run(request());
  expect(has(outputs, "all", {-1, 3, 5, -1, 3, 5}) && has(outputs, "sum", {9, 11, 12}));
}

void add_a_backend() {
  const auto decline = [](const OperatorGraph& graph) {
    return graph.nodes.at(0).type == "Relu" ? std::nullopt : std::optional<std::string>("no");
  };
  const auto compile = [](const OperatorGraph& graph, Precision) -> Function {
    expect(!to_onnx(graph).empty());
    return [graph](const Tensors& inputs) {
      return Tensors{{graph.outputs.at(0), inputs.at(graph.inputs.at(0).name).clone()}};
    };
  };
  add_backend("idle", [=](const Settings&) {
    return CustomBackend{"Does nothing", decline, compile};
  });
  expect(std::ranges::count(list_backends(), "idle", &BackendInfo::name) == 1);
  expect(has(load("model.onnx", {.place = {{"Relu", "idle"}}}).run(request()), "y", {-1, 3, 5}));
}

}  // namespace

int main() try {
  run_a_model();
  open_files();
  compose();
  add_a_backend();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
