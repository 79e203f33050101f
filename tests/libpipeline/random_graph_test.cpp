// Fusion, layouts, reused memory and cuts meet in more ways than anyone can list.

#include <random>

#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "libpipeline/planning/measured_row.hpp"
#include "libpipeline/planning/planning.hpp"
#include "tests/libpipeline/report/layers.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/exhaustive.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/ways.hpp"

namespace stagewise::test {
namespace {

constexpr std::int64_t side = 5;

/// Every value is a cube of one size, so any may feed any operation.
class RandomModel {
 public:
  explicit RandomModel(unsigned seed) : engine_(seed) {
    const Shape cube{2, side, side, side};
    const Shape declared = below(2) == 0 ? cube : Shape{free_size, side, free_size, free_size};
    values_ = {model_.input("a", random_floats(cube, seed), declared),
               model_.input("b", random_floats(cube, seed + 1), declared)};
    for (std::int64_t count = below(14) + 2; count > 0; --count) {
      values_.push_back(below(2) == 0 ? computation() : rearrangement());
    }
    for (const OperandIndex value : values_) {
      if (value == values_.back() || below(5) == 0) {
        model_.output(value);
      } else if (below(8) == 0) {
        model_.output(model_.add(
            "Slice", {value, model_.list({0}), model_.list({1}), model_.list({below(4)})}));
      }
    }
  }

  const Sketch& model() const { return model_; }

 private:
  std::int64_t below(std::size_t end) { return static_cast<std::int64_t>(engine_() % end); }

  /// Mostly the newest, so that there are chains to fuse.
  OperandIndex pick() { return below(3) > 0 ? values_.back() : values_[below(values_.size())]; }

  OperandIndex small_weights(const Shape& shape) {
    return model_.add("Mul", {model_.weights(shape), model_.scalar(0.3F)});
  }

  OperandIndex computation() {
    const Attributes same{{"pads", Integers{1, 1, 1, 1}}, {"kernel_shape", Integers{3, 3}}};
    switch (below(9)) {
      case 0:
        return model_.add("Conv", {pick(), small_weights({side, side, 3, 3})}, same);
      case 1:
        return model_.add("Conv", {pick(), small_weights({side, 1, 2, 2})},
                          {{"group", side}, {"auto_pad", "SAME_UPPER"}});
      case 2:
        return model_.add("MatMul", {pick(), below(2) == 0 ? small_weights({side, side}) : pick()});
      case 3:
        return model_.add(below(2) == 0 ? "MaxPool" : "AveragePool", {pick()}, same);
      case 4:
        return model_.add("Softmax", {pick()}, {{"axis", below(4)}});
      case 5:
        return model_.add("Sub",
                          {pick(), model_.add("ReduceMean", {pick(), model_.list({below(4)})})});
      case 6: {
        const OperandIndex x = pick();
        return model_.add("Mul", {x, model_.add("Sigmoid", {x})});
      }
      default:
        return model_.add(std::array{"Relu", "Tanh", "Softsign"}[below(3)], {pick()});
    }
  }

  OperandIndex rearrangement() {
    switch (below(6)) {
      case 0: {
        Integers order{0, 1, 2, 3};
        std::shuffle(order.begin() + 1, order.end(), engine_);
        return model_.add("Transpose", {pick()}, {{"perm", order}});
      }
      case 1:
        return model_.add("Reshape",
                          {model_.add("Flatten", {pick()}), model_.add("Shape", {pick()})});
      case 2: {
        const std::int64_t axis = below(3) + 1;
        const std::int64_t start = below(side);
        const OperandIndex joined = model_.add("Concat", {pick(), pick()}, {{"axis", axis}});
        return model_.add("Slice", {joined, model_.list({start}), model_.list({start + side}),
                                    model_.list({axis})});
      }
      case 3: {
        Shape shape(below(4), 1);
        shape.insert(shape.begin(), shape.size() == 3 ? 1 : side);
        return model_.add(below(2) == 0 ? "Mul" : "Add", {pick(), model_.weights(shape)});
      }
      default:
        return model_.add("Add", {pick(), values_[below(values_.size())]});
    }
  }

  std::mt19937 engine_;
  Sketch model_;
  std::vector<OperandIndex> values_;
};

TEST_CASE("random graphs give the plain evaluation's results in every way") {
  for (unsigned seed = 0; seed < 400; ++seed) {
    INFO("seed ", seed);
    check_all_ways(RandomModel(seed).model());
  }
}

TEST_CASE("every layer of a random graph is in exactly one node, or listed as optimised out") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    INFO("seed ", seed);
    const Sketch model = RandomModel(seed).model();
    const Folder folder;
    Pipeline pipeline = load(model.save(folder / "model.onnx"), {.stages = 3});
    pipeline.start_profiling();
    CHECK_RIGHT(pipeline.run(model.request), model.expected());
    std::multiset<std::string> layers;
    for (const Operation& operation : model.graph.operations) {
      layers.insert(operation.name);
    }
    CHECK(accounted_layers(pipeline.report()) == layers);
  }
}

TEST_CASE("for a random graph the planner finds the best plan, and that runs and exports right") {
  const Backends backends{make_cpu_backend()};
  for (unsigned seed = 0; seed < 40; ++seed) {
    INFO("seed ", seed);
    const Sketch model = RandomModel(seed).model();
    const Graph graph = model.simplified();
    std::mt19937 engine(seed);
    Measurements measured;
    measured.seconds.resize(1);
    for (const std::string& name : graph.names) {
      measured.seconds[0][name] = 1e-4 * static_cast<double>(engine() % 20);
      measured.bytes[name] = 1e4 * static_cast<double>(engine() % 20);
    }
    const MeasuredRow row =
        measured_row(graph, make_row(graph, place(graph, backends), {}), backends, measured);
    Cluster cluster = equal_hosts(3, usual_host(1, 1));
    cluster.hosts[1].speeds = {2};
    cluster.hosts[2].bandwidth *= 10;
    cluster.caller_bandwidth = unlimited;
    const std::size_t stages = std::min<std::size_t>(seed % 4, row.units.size());

    const Folder folder;
    const auto file = model.save(folder / "model.onnx");
    const SavedPlan plan =
        measured_plan(file, {.cuts = {stages}}, backends, measured, {.cluster = cluster});
    CHECK_EQ(1 / plan.prediction->throughput,
             exactly(best_by_trying_all(row, cluster.hosts, {.stages = stages}).period));

    write_plan(folder / "plan.json", plan);
    Pipeline planned = load(file, {.plan = folder / "plan.json"});
    CHECK_EQ(planned.plan().stages.size(), plan.stages.size());
    CHECK_RIGHT(planned.run(model.request), model.expected());
    export_stages(file, plan.cutting(), backends, folder.path());
    CHECK_RIGHT(load(folder / "pipeline.yaml").run(model.request), model.expected());
  }
}

}  // namespace
}  // namespace stagewise::test
