// ONNX files: reading, the shape rules and the passes. A small model also runs, plainly and on the
// cpu backend, since a rule that lets too much through shows only then.

#include <onnx/onnx_pb.h>

#include <algorithm>

#include <stagewise/pipeline.hpp>

#include "graph/onnx/reader.hpp"
#include "graph/ops/inference.hpp"
#include "graph/ops/registry.hpp"
#include "graph/passes/passes.hpp"
#include "tests/fuzz/proto_mutator.hpp"
#include "tests/fuzz/target.hpp"

namespace stagewise::fuzz {
namespace {

constexpr std::int64_t most_elements = 20'000;

/// Small whole numbers, which also serve as indices and sizes.
Tensor sample_of(const Fact& fact, std::size_t seed) {
  Shape shape = fact.shape.value_or(Shape{3});
  std::ranges::replace(shape, free_size, 1 + seed % 3);
  if (fact.is_container() || checked_byte_count(fact.type, shape) > most_elements) {
    fail("it is too large to try");
  }
  Tensor numbers(ElementType::Int64, shape);
  std::ranges::generate(numbers.values<std::int64_t>(), [&] { return seed++ % 3; });
  return converted(numbers, fact.type);
}

/// The plain evaluation, for as long as it stays small and is sure to end.
void evaluate_small(const Graph& graph, Facts facts) {
  for (const Operation& operation : graph.operations) {
    if (find_operator(operation) == nullptr || !operation.bodies().empty()) {
      return;
    }
    infer_outputs(operation, facts);
    for (const OperandIndex output : operation.outputs) {
      const std::optional<Shape>& shape = facts[output].shape;
      if (shape && element_count(*shape) > most_elements) {
        fail("it is too large to try");
      }
    }
    evaluate_outputs(operation, facts);
  }
}

}  // namespace

void try_input(std::string_view input) {
  const std::filesystem::path file = test::write_file(workplace() / "model.onnx", input);
  Graph graph = read_model(file).graph;
  simplify(graph);
  Tensors request;
  Facts facts = graph.facts;
  for (const OperandIndex operand : graph.inputs) {
    request[graph.names[operand]] = sample_of(facts[operand], input.size() + request.size());
    facts[operand] = Fact::of(request[graph.names[operand]]);
  }
  Pipeline pipeline = load(file, {.stages = 1 + static_cast<int>(input.size() % 2),
                                  .threads = 1,
                                  .executor = ExecutorKind::Linear});
  evaluate_small(graph, std::move(facts));
  pipeline.run(request,
               {.deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(100)});
}

}  // namespace stagewise::fuzz

// NOLINTBEGIN(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most);

/// Changed bytes seldom still parse, so most changes are to the fields.
extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  const google::protobuf::LogSilencer quiet;
  onnx::ModelProto model;
  if (seed % 8 != 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    stagewise::fuzz::mutate(model, seed);
    if (model.SerializeToArray(data, static_cast<int>(most))) {
      return model.ByteSizeLong();
    }
  }
  return LLVMFuzzerMutate(data, size, most);
}
// NOLINTEND(readability-identifier-naming)
