#include "libpipeline/backends/specialised.hpp"

#include "graph/ops/registry.hpp"

namespace stagewise {

std::string key_of(const std::vector<Tensor>& inputs, const std::vector<bool>& steer) {
  std::string key;
  const auto append = [&](std::span<const std::byte> bytes) {
    key.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  for (std::size_t port = 0; port < inputs.size(); ++port) {
    const Tensor& input = inputs[port];
    key += {static_cast<char>(input.type()), static_cast<char>(storage_of(input).layout),
            static_cast<char>(input.shape().size())};
    append(std::as_bytes(std::span(input.shape())));
    if (steer[port]) {
      append(input.bytes());
    }
  }
  return key;
}

double flops_of(const Graph& graph, const std::vector<OperationIndex>& operations,
                const Facts& facts) try {
  double flops = 0;
  for (const OperationIndex index : operations) {
    const Operation& operation = graph.operations[index];
    if (const Operator* const rules = find_operator(operation);
        rules != nullptr && rules->multiplies) {
      const Call call(operation, facts);
      rules->shapes(call);
      flops += 2 * static_cast<double>(rules->multiplies(call)) *
               static_cast<double>(element_count(*facts[operation.outputs[0]].shape));
    }
  }
  return flops;
} catch (const Error&) {
  return 0;  // Guessed shapes need not pass the shape rule, on which `multiplies` relies.
}

}  // namespace stagewise
