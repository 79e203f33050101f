#pragma once

#include "graph/tensor/tensor.hpp"

/// Computing in double precision, for the operators' plain evaluations.
namespace stagewise {

/// Numbers in double precision, in which plain evaluations compute so that they round only once.
using Reals = std::vector<double>;

inline Reals reals_of(const Tensor& tensor) {
  return to_vector<double>(tensor);
}

/// Rounds `values` into `output`, which has as many.
inline void store(Reals values, Tensor& output) {
  convert_elements(Tensor::borrow(ElementType::Float64, output.shape(), values.data()), output);
}

}  // namespace stagewise
