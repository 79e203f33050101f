#pragma once

#include "graph/ops/operator.hpp"

/// The borders of a `Pad`, which its kernels share with its shape rule.
namespace stagewise {

/// A negative one crops.
struct Padding {
  std::int64_t before = 0;
  std::int64_t after = 0;
};

std::string_view pad_mode(const Call& call);

/// One for each axis of a `Pad`'s input.
std::vector<Padding> paddings(const Call& call);

/// What a `Pad` in mode "constant" fills with, as a scalar of its input's type.
Tensor pad_filler(const Call& call);

}  // namespace stagewise
