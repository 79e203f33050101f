#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/tensor/strided.hpp"
#include "graph/tensor/strings.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/backends/function/function_program.hpp"

namespace stagewise {
namespace {

Tensor stack(const std::vector<Tensor>& items, const TensorInfo& port) {
  const Shape each = items.empty() ? port.shape.value_or(Shape()) : items[0].shape();
  Shape shape{std::ssize(items)};
  std::ranges::replace_copy(each, std::back_inserter(shape), free_size, 0);
  Tensor result = allocate_tensor(port.type, shape);
  auto next = result.bytes().begin();
  for (const Tensor& item : items) {
    if (item.items() != nullptr || item.type() != port.type || item.shape() != each ||
        (port.shape && !compatible(each, *port.shape))) {
      fail("port {} gathers {} of one shape, but got {} after {}", quote(port.name),
           describe(port.type, port.shape), describe(item.type(), item.shape()), to_string(each));
    }
    const Tensor ordered = to_row_major(item);
    next = std::ranges::copy(ordered.bytes(), next).out;
  }
  return self_contained(result);
}

class GatherProgram : public Program {
 public:
  explicit GatherProgram(std::vector<TensorInfo> ports) : ports_(std::move(ports)) {}

  std::vector<Value> run(const std::vector<Value>& inputs,
                         const RunContext& /*context*/) const override {
    std::vector<Value> outputs;
    outputs.reserve(ports_.size());
    for (std::size_t port = 0; port < ports_.size(); ++port) {
      outputs.emplace_back(stack(std::get<Items>(inputs[port + 1]).tensors, ports_[port]));
    }
    return outputs;
  }

 private:
  std::vector<TensorInfo> ports_;
};

}  // namespace

std::shared_ptr<const Program> make_gather_program(std::vector<TensorInfo> ports) {
  return std::make_shared<GatherProgram>(std::move(ports));
}

}  // namespace stagewise
