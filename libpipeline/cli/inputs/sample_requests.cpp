#include <random>

#include "graph/base/error.hpp"
#include "graph/partition/typical_shapes.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/cli/inputs/items.hpp"

namespace stagewise::cli {
namespace {

/// Integers are 0 or 1, which are valid as indices and masks alike.
Tensor random_tensor(ElementType type, const Shape& shape, std::mt19937& engine) {
  Tensor tensor = allocate_tensor(ElementType::Float32, shape);
  std::normal_distribution<float> normal;
  for (float& value : tensor.values<float>()) {
    value =
        kind_of(type) == NumberKind::Floating ? normal(engine) : static_cast<float>(engine() % 2);
  }
  return converted(tensor, type);
}

}  // namespace

Tensors random_request(const Pipeline& pipeline, const Command& command, Tensors request) {
  std::mt19937 engine(1);
  for (const std::string& assignment : command.shapes) {
    const std::size_t sign = assignment.rfind('=');
    if (sign == std::string::npos) {
      fail("--shape {} is not NAME=SHAPE", quote(assignment));
    }
    // A wrong name is left for the pipeline to refuse, which lists the right ones.
    const std::string name = assignment.substr(0, sign);
    const TensorInfo* const input = find_named(pipeline.inputs(), name);
    request[name] = random_tensor(input != nullptr ? input->type : ElementType::Float32,
                                  parse_shape(assignment.substr(sign + 1)), engine);
  }
  for (const TensorInfo& input : pipeline.inputs()) {
    if (input.is_sequence && !request.contains(input.name)) {
      request[input.name] = Tensor::sequence(input.type, {random_tensor(input.type, {1}, engine)});
    } else if (!request.contains(input.name)) {
      const Shape shape = typical_shape(input.shape);
      if (shape != input.shape) {
        fmt::print(stderr, "input {} has free sizes; using {}, which --shape can change\n",
                   quote(input.name), to_string(shape));
      }
      request[input.name] = random_tensor(input.type, shape, engine);
    }
  }
  return request;
}

std::vector<Tensors> sample_requests(Pipeline& pipeline, const Command& command,
                                     std::span<const Job> jobs, const io::InputReader& reader) {
  if (command.inputs.empty()) {
    return {random_request(pipeline, command, reader.shared())};
  }
  if (!command.shapes.empty()) {
    fail("--shape is for random inputs, and cannot go with input files");
  }
  constexpr std::size_t most_requests = 256;
  std::vector<Tensors> requests;
  Items items(jobs, reader);
  while (const std::optional<Item> item = items.next()) {
    if (requests.size() == most_requests) {
      const bool is_counted = std::ranges::none_of(jobs, &Job::has_parts);
      fmt::print(stderr, "using the first {}{} inputs\n", most_requests,
                 is_counted ? fmt::format(" of {}", jobs.size()) : "");
      break;
    }
    within(item->job, [&] { pipeline.run(requests.emplace_back(item->read(reader))); });
  }
  return requests;
}

}  // namespace stagewise::cli
