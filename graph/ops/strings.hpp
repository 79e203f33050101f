#pragma once

#include "graph/ops/operator.hpp"

/// What the operators on strings share.
namespace stagewise {

/// All inputs are strings, and so are the outputs.
Types string_type(const Call& call);

/// The input's shape with one more axis, which is as long as the longest list. Shorter lists end in
/// `padding`. The result refers to their characters.
Tensor padded_lists(Shape shape, const std::vector<std::vector<std::string_view>>& lists,
                    std::string_view padding);

}  // namespace stagewise
