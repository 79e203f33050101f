#include "graph/onnx/type_proto.hpp"

#include <onnx/onnx_pb.h>

#include "graph/base/error.hpp"
#include "graph/tensor/element_type.hpp"
#include "graph/tensor/shape.hpp"

namespace stagewise {

Fact declared_fact(const onnx::TypeProto& type) {
  if (type.has_optional_type() && !type.optional_type().elem_type().has_optional_type()) {
    Fact fact = declared_fact(type.optional_type().elem_type());
    fact.is_optional = true;
    return fact;
  }
  if (type.has_sequence_type() && type.sequence_type().elem_type().has_tensor_type()) {
    return {.type = declared_fact(type.sequence_type().elem_type()).type, .is_sequence = true};
  }
  if (!type.has_tensor_type()) {
    fail("only tensors, sequences of tensors and optionals of those are supported");
  }
  Fact fact{.type = element_type_from_code(type.tensor_type().elem_type())};
  if (type.tensor_type().has_shape()) {
    fact.shape.emplace();
    for (const auto& size : type.tensor_type().shape().dim()) {
      fact.shape->push_back(size.has_dim_value() ? std::max(size.dim_value(), free_size)
                                                 : free_size);
    }
    check_limits(fact.type, *fact.shape);
  }
  return fact;
}

Fact hinted_fact(const onnx::TypeProto& type) {
  try {
    return declared_fact(type);
  } catch (const Error&) {
    return {};
  }
}

Fact hinted_fact(const onnx::TensorProto& tensor) {
  onnx::TypeProto type;
  type.mutable_tensor_type()->set_elem_type(tensor.data_type());
  onnx::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
  for (const std::int64_t size : tensor.dims()) {
    shape.add_dim()->set_dim_value(size);
  }
  return hinted_fact(type);
}

}  // namespace stagewise
