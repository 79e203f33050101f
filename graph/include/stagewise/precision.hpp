#pragma once

#include <cstdint>

namespace stagewise {

/// What the factors of a model's float32 convolutions and matrix products may be rounded to. Their
/// sums, and all other operations, stay in float32.
enum class Precision : std::uint8_t { Float32, BFloat16 };

}  // namespace stagewise
