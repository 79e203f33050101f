// Programs and messages as they travel. Each is also saved, as a seed for scripts/fuzz.

#include "libpipeline/remote/shipping.hpp"

#include "actors/net/channel.hpp"
#include "actors/wire/messages.hpp"
#include "graph/onnx/reader.hpp"
#include "graph/partition/compiled_plan.hpp"
#include "graph/passes/passes.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "libpipeline/io/bytes.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/control_flow.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/random_model.hpp"

namespace stagewise::test {
namespace {

using namespace cluster;

std::string head_of(const Payload& payload) {
  return std::string(io::as_text(payload[0].bytes));
}

void save_seed(const std::string& bytes) {
  write_file(Folder() / "seed.wire", bytes);
}

Graph as_loaded(const Sketch& model) {
  Graph graph = read_model(model.save(Folder() / "model.onnx")).graph;
  simplify(graph);
  return graph;
}

std::shared_ptr<const Program> after_travel(const Program& program) {
  const Payload& payload = PortableProgram::of(program)->package().payload;
  save_seed('p' + head_of(payload));
  return make_unpack({"cpu"}, nullptr)(payload);
}

TEST_CASE("a program is the same after its travel") {
  const auto as_member = [](StageSource source) {
    source.membership = {"m", 1, {{0, {"x", ElementType::Float32}}}};
    return build_for_workers(std::move(source));
  };
  for (unsigned seed = 0; seed < 40; ++seed) {
    const Graph graph = as_loaded(seed == 0 ? growing_loop() : RandomModel(seed, 2).model());
    const Programs here = compile_graph(graph, backends_for(), {.stages = 3}).programs;
    const Programs shipped =
        compile_graph(graph, backends_for(), {.stages = 3}, as_member).programs;
    for (const SubgraphIndex stage : here.indices()) {
      const ProgramInfo before = here[stage]->describe();
      const ProgramInfo after = after_travel(*shipped[stage])->describe();
      REQUIRE_EQ(after.nodes.size(), before.nodes.size());
      for (std::size_t node = 0; node < before.nodes.size(); ++node) {
        CHECK_EQ(after.nodes[node].names.at(0), "m." + before.nodes[node].names.at(0));
      }
    }
  }
}

TEST_CASE("a graph that no planner would send is refused before it is compiled") {
  Sketch model;
  const auto x = model.input({2, 3});
  model.output(model.add("Relu", {model.add("MatMul", {x, model.weights({3, 4})})}));
  Graph graph = model.simplified();
  Operation& product = *graph.operations.begin();
  std::string cause;
  SUBCASE("out of order") {
    std::reverse(graph.operations.begin(), graph.operations.end());
    cause = "is read before it is made";
  }
  SUBCASE("an input is missing") {
    product.inputs.pop_back();
    cause = "needs at least 2";
  }
  SUBCASE("a weight's shape is not its value's") {
    graph.facts[product.inputs[1]].shape = Shape{3, 400};
    cause = "not what it is said to be";
  }
  SUBCASE("an operator is unknown") {
    product.type = "Unheard";
    cause = "Unheard";
  }
  SUBCASE("an element type is unknown") {
    graph.facts[product.outputs[0]].type = static_cast<ElementType>(14);
    cause = "not supported";
  }
  SUBCASE("an output's shape does not follow") {
    graph.facts[product.outputs[0]].shape = Shape{2};
    cause = "not what its inputs make it";
  }
  const StageSource source{StageSource::Kernels{"cpu", graph, {PortUse::Result}},
                           backends_for()[0]};
  CHECK_REFUSED(after_travel(*build_for_workers(source)), cause);
}

TEST_CASE("each kind of message is the same after its travel") {
  const Plan plan = make_plan(as_loaded(growing_loop()), backends_for(), {}).plan;
  const Assignment elsewhere{{{{HostIndex(2)}, {1}}},
                             std::vector<std::uint32_t>(plan.subgraphs.size())};
  const Tensor sequence = Tensor::sequence(ElementType::Float32, {floats({1}), floats({})});
  const std::vector<Message> messages{
      Hello{.token = 1},
      Welcome{.modules = {"m"}, .backends = {"cpu"}},
      Probe{random_floats({1100}, 1)},
      Echo{},
      Prepare{1, 2, plan, 1, elsewhere, HostIndex(1), {{HostIndex(2), {"peer", 3}}}},
      Want{{1, 2, 3}, 0, 3},
      Slice{floats({1})},
      Ready{1, {{SubgraphIndex(0), {.nodes = {{.names = {"n"}}}}}}, "no"},
      Release{},
      Begin{},
      Values{{{.parts = {{.item = {4}, .values = {{0, sequence}, {1, Failure{"why"}}}}}}}},
      Receipt{},
      Cancel{{1, 2}},
      Cutoff{.reason = "why"},
      Leaving{},
      Audit{},
      Account{.plans = {{0, {.metrics = {{SubgraphIndex(0), {}}}}}}},
      Inquiry{},
      Status{.pipelines = {{.stages = {1}}}}};
  REQUIRE_EQ(messages.size(), std::variant_size_v<Message>);
  for (const Message& message : messages) {
    Channel near(true);
    Channel far(false);
    std::vector<char> there;
    std::vector<char> back;
    near.write(there);
    const std::size_t greeting = there.size();
    far.read(std::as_bytes(std::span(there)));
    far.write(back);
    near.read(std::as_bytes(std::span(back)));
    near.send(encode(message));
    near.write(there);
    const Payload arrived = far.read(std::as_bytes(std::span(there)).subspan(greeting)).at(0);
    CHECK_EQ(head_of(encode(decode(arrived))), head_of(encode(message)));
    save_seed('m' + head_of(arrived));
    save_seed('s' + std::string(there.begin(), there.end()));
  }
}

}  // namespace
}  // namespace stagewise::test
