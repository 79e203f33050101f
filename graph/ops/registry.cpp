#include "graph/ops/registry.hpp"

#include <unordered_map>

// Each family is a file in this folder that defines `Operators NAME_operators()`.
#define STAGEWISE_FAMILIES(FAMILY) \
  FAMILY(activation)               \
  FAMILY(arithmetic)               \
  FAMILY(cast)                     \
  FAMILY(concat)                   \
  FAMILY(constant)                 \
  FAMILY(conv)                     \
  FAMILY(expand)                   \
  FAMILY(gather)                   \
  FAMILY(logic)                    \
  FAMILY(matmul)                   \
  FAMILY(normalisation)            \
  FAMILY(pad)                      \
  FAMILY(pool)                     \
  FAMILY(reduce)                   \
  FAMILY(reshape)                  \
  FAMILY(resize)                   \
  FAMILY(slice)                    \
  FAMILY(softmax)                  \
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

}  // namespace

const Operator* find_operator(const Operation& operation) {
  // Never destroyed, since a static pipeline may still be draining when statics are.
  static const auto* const registry = new Registry(make_registry());
  if (!operation.domain.empty() || operation.opset > newest_opset) {
    return nullptr;
  }
  const auto found = registry->find(operation.type);
  return found == registry->end() ? nullptr : &found->second;
}

std::string describe_missing_operator(const Operation& operation) {
  if (!operation.domain.empty()) {
    return printable(operation.domain + '.' + operation.type);
  }
  if (operation.opset > newest_opset) {
    return fmt::format("{} of opset {} (the newest known is {})", printable(operation.type),
                       operation.opset, newest_opset);
  }
  return printable(operation.type);
}

}  // namespace stagewise
