#include "graph/ops/registry.hpp"

#include <algorithm>
#include <unordered_map>

// Each family is a file in this folder that defines `Operators NAME_operators()`.
#define STAGEWISE_FAMILIES(FAMILY) \
  FAMILY(activation)               \
  FAMILY(arithmetic)               \
  FAMILY(attention)                \
  FAMILY(bits)                     \
  FAMILY(block_weights)            \
  FAMILY(cast)                     \
  FAMILY(concat)                   \
  FAMILY(constant)                 \
  FAMILY(control)                  \
  FAMILY(conv)                     \
  FAMILY(conv_transpose)           \
  FAMILY(cumulative)               \
  FAMILY(determinant)              \
  FAMILY(einsum)                   \
  FAMILY(expand)                   \
  FAMILY(forest)                   \
  FAMILY(gather)                   \
  FAMILY(labels)                   \
  FAMILY(linear_attention)         \
  FAMILY(logic)                    \
  FAMILY(loss)                     \
  FAMILY(matmul)                   \
  FAMILY(next_token)               \
  FAMILY(ngrams)                   \
  FAMILY(nms)                      \
  FAMILY(normalisation)            \
  FAMILY(packing)                  \
  FAMILY(pad)                      \
  FAMILY(paged_attention)          \
  FAMILY(pattern)                  \
  FAMILY(pool)                     \
  FAMILY(quantisation)             \
  FAMILY(random)                   \
  FAMILY(recurrent)                \
  FAMILY(reduce)                   \
  FAMILY(reshape)                  \
  FAMILY(resize)                   \
  FAMILY(roi)                      \
  FAMILY(rotary)                   \
  FAMILY(sampling)                 \
  FAMILY(scaling)                  \
  FAMILY(scan)                     \
  FAMILY(scatter)                  \
  FAMILY(selection)                \
  FAMILY(sequence)                 \
  FAMILY(signal)                   \
  FAMILY(slice)                    \
  FAMILY(softmax)                  \
  FAMILY(strings)                  \
  FAMILY(svm)                      \
  FAMILY(tokenizer)                \
  FAMILY(top_k)                    \
  FAMILY(transpose)                \
  FAMILY(unary)

namespace stagewise {

#define STAGEWISE_DECLARE(name) Operators name##_operators();
STAGEWISE_FAMILIES(STAGEWISE_DECLARE)

namespace {

using Registry = std::unordered_map<std::string_view, Operator>;

Registry make_registry() {
#define STAGEWISE_LIST(name) name##_operators,
  Registry registry;
  for (const auto family : {STAGEWISE_FAMILIES(STAGEWISE_LIST)}) {
    for (const Operator& member : family()) {
      registry.emplace(member.type, member);
    }
  }
  return registry;
}

const Registry& registry() {
  // Never destroyed, since a static pipeline may still be draining when statics are.
  static const auto* const all = new Registry(make_registry());
  return *all;
}

}  // namespace

std::vector<std::string_view> operator_types() {
  auto types = mapped(registry(), [](const auto& entry) { return entry.first; });
  std::ranges::sort(types);
  return types;
}

bool is_operator_type(std::string_view type) {
  return registry().contains(type);
}

bool has_known_opset(const Operation& operation) {
  constexpr int newest_ml_opset = 5;
  return operation.opset <= (operation.domain == "ai.onnx.ml" ? newest_ml_opset : newest_opset);
}

const Operator* find_operator(const Operation& operation) {
  if (!has_known_opset(operation) || !operation.refusal.empty() ||
      operation.type.find('.') != std::string::npos) {
    return nullptr;
  }
  const auto found = operation.domain.empty() ? registry().find(operation.type)
                                              : registry().find(operation.full_type());
  return found == registry().end() ? nullptr : &found->second;
}

std::string describe_missing_operator(const Operation& operation) {
  if (!operation.refusal.empty()) {
    return operation.refusal;
  }
  if (!operation.domain.empty()) {
    return printable(operation.full_type());
  }
  if (operation.opset > newest_opset) {
    return fmt::format("{} of opset {} (the newest known is {})", printable(operation.type),
                       operation.opset, newest_opset);
  }
  return printable(operation.type);
}

}  // namespace stagewise
