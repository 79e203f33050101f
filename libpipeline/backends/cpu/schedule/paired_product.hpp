#pragma once

#include "libpipeline/backends/cpu/schedule/product.hpp"

namespace stagewise::cpu {

/// Part of a product whose operands have a pairing, on this thread. The columns start at a panel,
/// and the output and the residual with the first of the rows. No row's result depends on another.
void multiply_in_pairs(const Product& product, const Product::Operands& operands, Range rows,
                       Range columns);

}  // namespace stagewise::cpu
