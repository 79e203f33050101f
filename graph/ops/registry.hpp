#pragma once

#include "graph/ops/operator.hpp"

/// Finding the definition of an operator.
namespace stagewise {

/// The newest version of the standard operator set whose meaning we know.
inline constexpr int newest_opset = 29;

/// False where a later version of its domain may have changed what its operator means.
bool has_known_opset(const Operation& operation);

/// Null for an operator that we lack, and for an operation that our rules have refused.
const Operator* find_operator(const Operation& operation);

bool is_operator_type(std::string_view type);

/// The types of all that there are, sorted.
std::vector<std::string_view> operator_types();

/// Why `find_operator` found nothing. For an operator that we lack, it is the same for all nodes.
std::string describe_missing_operator(const Operation& operation);

}  // namespace stagewise
