#include "actors/request/output_binding.hpp"

#include "graph/base/error.hpp"
#include "graph/tensor/tensor.hpp"

namespace stagewise {

void OutputBinding::require_apart_from(const Tensors& inputs) const {
  for (const auto& [name, buffer] : buffers) {
    if (buffer.type() == ElementType::String) {
      fail("output {} cannot have a buffer, since it holds strings", quote(name));
    }
    for (const Tensors* const others : {&inputs, &buffers}) {
      for (const auto& [other_name, other] : *others) {
        if (&other != &buffer && share_memory(buffer, other)) {
          fail("the buffer for output {} shares memory with {} {}", quote(name),
               others == &inputs ? "input" : "that for", quote(other_name));
        }
      }
    }
  }
}

std::vector<Tensor> OutputBinding::destinations(const Topology& topology,
                                                SubgraphIndex stage) const {
  std::vector<Tensor> all;
  if (is_direct && !buffers.empty()) {
    for (const Alias& alias : topology.aliases[stage]) {
      const auto found = alias.output ? buffers.find(*alias.output) : buffers.end();
      all.push_back(found != buffers.end() ? found->second : Tensor());
    }
  }
  return all;
}

void OutputBinding::deliver(Tensors& results) const {
  for (auto [name, buffer] : buffers) {
    const auto found = results.find(name);
    if (found == results.end()) {
      continue;
    }
    Tensor& result = found->second;
    if (result.type() != buffer.type() || result.shape() != buffer.shape()) {
      fail("output {} is {}, but its buffer is {}", quote(name),
           describe(result.type(), result.shape()), describe(buffer.type(), buffer.shape()));
    }
    if (result.bytes().data() != buffer.bytes().data()) {
      copy_bytes(result, buffer);
    }
    result = buffer;
  }
}

}  // namespace stagewise
