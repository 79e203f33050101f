#include "tests/libpipeline/backends/cpu/tuned.hpp"

#include <hwy/targets.h>

#include "graph/partition/typical_shapes.hpp"
#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "tests/support/threads.hpp"

namespace stagewise::test {
namespace {

Tensor in_layout(const Tensor& tensor, Layout layout) {
  const Shape& shape = tensor.shape();
  Tensor copy = allocate_tensor(tensor.type(), shape, layout);
  const StridedCopy move(shape, strides_of(layout, shape), row_major_strides(shape),
                         size_of(tensor.type()));
  move(copy.bytes().data(), tensor.bytes().data());
  return copy;
}

void check_program(const Sketch& model, const Tensors& expected, Tolerance tolerance,
                   const Tuning& tuning) {
  const Graph graph = model.simplified();
  const auto program = make_cpu_backend()->compile(
      graph, std::vector(graph.outputs.size(), PortUse::Result), tuning);
  for (const Layout layout : {Layout::RowMajor, Layout::ChannelsLast}) {
    std::vector<Value> inputs;
    for (const std::string& name : graph.names_of(graph.inputs)) {
      inputs.emplace_back(in_layout(model.request.at(name), layout));
    }
    for (const int threads : {1, 3}) {
      INFO(fmt::format("layout {}, {} threads", static_cast<int>(layout), threads));
      const std::vector<Value> outputs = program->run(inputs, Threads(threads));
      for (std::size_t port = 0; port < outputs.size(); ++port) {
        CHECK_RIGHT(std::get<Tensor>(outputs[port]), expected.at(graph.names[graph.outputs[port]]),
                    tolerance);
      }
    }
  }
}

std::pair<ProgramInfo, NodeLog::Totals> profile(const Sketch& model, const Tuning& tuning) {
  const Graph graph = model.simplified();
  const auto program = make_cpu_backend()->compile(
      graph, std::vector(graph.outputs.size(), PortUse::Result), tuning);
  std::vector<Value> inputs;
  for (const std::string& name : graph.names_of(graph.inputs)) {
    inputs.emplace_back(in_layout(model.request.at(name), Layout::RowMajor));
  }
  NodeLog log(program->describe().nodes.size());
  Threads context(1);
  context.nodes = &log;
  program->run(inputs, context);
  return {program->describe(), log.totals()};
}

}  // namespace

std::string implementations(const Sketch& model, const Tuning& tuning) {
  const auto [info, totals] = profile(model, tuning);
  std::string all;
  for (std::size_t node = 0; node < info.nodes.size(); ++node) {
    REQUIRE(totals.nodes[node].last != nullptr);
    const std::string& said = totals.nodes[node].last->implementation;
    if (said != "view") {
      all += (all.empty() ? "" : " ") + (said.empty() ? info.nodes[node].implementation : said);
    }
  }
  return all;
}

std::int64_t workspace_bytes(const Sketch& model) {
  return profile(model, {}).second.scratch_bytes;
}

void check_tuned(const Sketch& model, Tolerance tolerance, const Tuning& tuning) {
  std::string description;
  for (const Operation& operation : model.graph.operations) {
    description += operation.type + ' ';
  }
  for (const auto& [name, tensor] : model.request) {
    description += to_string(tensor.shape());
  }
  const Tensors expected = model.expected();
  hwy::SetSupportedTargetsForTest(0);
  // ARM has one, which Highway may deny to a processor without AES, though it runs there.
  for (const std::int64_t target : HWY_ARCH_ARM_A64 ? std::vector<std::int64_t>{HWY_STATIC_TARGET}
                                                    : hwy::SupportedAndGeneratedTargets()) {
    INFO(fmt::format("{} under {}", description, hwy::TargetName(target)));
    hwy::SetSupportedTargetsForTest(target);
    check_program(model, expected, tolerance, tuning);
  }
  hwy::SetSupportedTargetsForTest(0);
}

void check_tuned(const std::string& type, const std::vector<Tensor>& inputs,
                 const Attributes& attributes, Tolerance tolerance) {
  check_tuned(single_operation(type, inputs, attributes), tolerance);
}

std::size_t kernel_count(const Sketch& model) {
  const Graph graph = model.simplified();
  return make_cpu_backend()->fusion_groups(graph, typical_facts(graph)).size();
}

}  // namespace stagewise::test
