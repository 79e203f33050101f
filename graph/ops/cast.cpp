// Changes of element type.

#include "graph/ops/operator.hpp"

namespace stagewise {
namespace {

Types cast_type(const Call& call) {
  return {element_type_from_code(call.attributes().required<std::int64_t>("to"))};
}

Types cast_like_type(const Call& call) {
  return {call.type(1)};
}

void evaluate_cast(const Call& call, Outputs outputs) {
  convert_elements(call.value(0), outputs[0]);
}

}  // namespace

Operators cast_operators() {
  return {
      {.type = "Cast", .types = cast_type, .evaluate = evaluate_cast},
      {.type = "CastLike", .inputs = {2}, .types = cast_like_type, .evaluate = evaluate_cast},
  };
}

}  // namespace stagewise
