// A user's program for what release 0.2 has added.

#include <cstdio>
#include <new>

#include <stagewise/stagewise.hpp>

namespace {

using namespace stagewise;

void expect(bool condition, const char* what) {
  if (!condition) {
    throw std::logic_error(what);
  }
}

Tensors request(float x) {
  return {{"x", Tensor::of<float>({1}, {x})}};
}

/// y = x, but there is no memory for a negative x.
Pipeline relay(const Options& options = {}) {
  const auto call = [](const Tensors& inputs) {
    if (inputs.at("x").values<float>()[0] < 0) {
      throw std::bad_alloc();
    }
    return Tensors{{"y", inputs.at("x")}};
  };
  return load(Module::function({{"x", ElementType::Float32}}, {{"y", ElementType::Float32}}, call),
              options);
}

Error error_of(Pipeline& pipeline, const Tensors& inputs) {
  try {
    pipeline.run(inputs);
  } catch (const Error& error) {
    return error;
  }
  throw std::logic_error("the request has succeeded");
}

void tell_faults_apart() {
  Pipeline pipeline = relay();
  expect(error_of(pipeline, {}).fault() == Fault::Request, "a missing input");
  expect(error_of(pipeline, request(-1)).fault() == Fault::Runtime, "a lack of memory");
  expect(error_of(pipeline, request(-1)).kind() == ErrorKind::Failed, "its kind");
  expect(Error("busy", ErrorKind::Failed, Fault::Runtime).fault() == Fault::Runtime, "our own");
}

void enqueue() {
  Pipeline pipeline = relay({.in_flight = 1});
  pipeline.submit(request(1), {.when_full = WhenFull::Enqueue});
  auto second = pipeline.submit(request(2), {.when_full = WhenFull::Enqueue});
  expect(second.get().at("y").values<float>()[0] == 2, "an enqueued request");
}

void read_metrics() {
  Pipeline pipeline = relay({.in_flight_bytes = 4096, .budget = "all"});
  expect(relay({.budget = "all"}).options().in_flight_bytes == 4096, "a shared budget");
  pipeline.run(request(1));
  error_of(pipeline, request(-1));
  const Metrics all = pipeline.metrics();
  expect(all.succeeded == 1 && all.errors.at(ErrorKind::Failed) == 1, "how requests ended");
  expect(all.replays + all.in_flight + all.queue_depth == 0, "an idle pipeline");
  expect(all.latency.count() == 1 && all.latency.quantile(1) >= all.latency.sum_seconds,
         "its latency");
  expect(Histogram::upper_bound(all.latency.buckets.size() - 1) > 1000, "the last bucket");
  const StageMetrics& stage = all.stages.at(0);
  expect(stage.requests == 2 && stage.failures == 1 && stage.queue_depth == 0, "a stage's counts");
  expect(stage.batch_fill == 1 && stage.waiting.count() == stage.busy.count(), "a stage's runs");
}

void report_batches() {
  Pipeline pipeline = relay();
  pipeline.start_profiling();
  pipeline.run(request(1));
  const Report::Stage stage = pipeline.report().stages.at(0);
  expect(stage.batch_fill == 0 && stage.padding == 0, "a stage without batches");
}

void pass_strings() {
  const TensorInfo port{"x", ElementType::String};
  Pipeline pipeline =
      load(Module::function({port}, {port}, [](const Tensors& all) { return all; }));
  const Tensors result = pipeline.run({{"x", Tensor::of<std::string_view>({2}, {"één", ""})}});
  expect(result.at("x").values<std::string_view>()[0] == "één", "a string");
  expect(!pipeline.outputs()[0].labels, "an output without labels");
}

}  // namespace

int main() try {
  pass_strings();
  read_metrics();
  report_batches();
  tell_faults_apart();
  enqueue();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
