// Products with weights of a few bits that have a scale for each block. The weights are unpacked
// when the model is loaded.

#include <array>
#include <bit>

#include "graph/contrib/expansion.hpp"
#include "graph/tensor/shape.hpp"
#include "graph/tensor/tensor.hpp"

namespace stagewise {
namespace {

/// The weights are [columns, depth], in blocks along the depth.
struct PackedSizes {
  explicit PackedSizes(const Attributes& attributes)
      : depth(attributes.required<std::int64_t>("K")),
        columns(attributes.required<std::int64_t>("N")),
        block(attributes.required<std::int64_t>("block_size")) {
    if (depth < 1 || columns < 1) {
      fail("K and N must be above 0");
    }
    check_limits(ElementType::Float32, Shape{columns, depth});
    if (block < 16 || block > 1 << 20 || !std::has_single_bit(static_cast<std::uint64_t>(block))) {
      fail("block_size is {}, but must be a power of two from 16 to 2^20", block);
    }
  }

  std::int64_t depth;
  std::int64_t columns;
  std::int64_t block;
};

void require_size(const Tensor& tensor, std::int64_t size, std::string_view role) {
  if (tensor.size() != size) {
    fail("its {} have {} elements, but its attributes call for {}", role, tensor.size(), size);
  }
}

std::span<const std::uint8_t> packed_bytes(const Tensor& tensor, std::int64_t size,
                                           std::string_view role) {
  if (tensor.type() != ElementType::UInt8) {
    fail("its {} are {}, but must be uint8", role, name_of(tensor.type()));
  }
  require_size(tensor, size, role);
  return tensor.values<std::uint8_t>();
}

/// Multiplies the first input by the weights that `weight_at(column, step)` gives.
OperandIndex multiply_unpacked(Expansion& to, const PackedSizes& sizes, const auto& weight_at) {
  Tensor weights = allocate_tensor(ElementType::Float32, {sizes.depth, sizes.columns});
  float* next = weights.values<float>().data();
  for (std::int64_t step = 0; step < sizes.depth; ++step) {
    for (std::int64_t column = 0; column < sizes.columns; ++column) {
      *next++ = weight_at(column, step);
    }
  }
  const OperandIndex left = to.input(0);
  return to.add("MatMul", {left, to.constant(converted(weights, to.fact(left).type))});
}

/// Each weight is `(level - zero) * scale`. Levels fill a byte from its lowest bits.
OperandIndex matmul_n_bits(Expansion& to) {
  to.refuse_input(4, "g_idx");
  const PackedSizes sizes(to.attributes());
  const std::int64_t bits = to.attributes().integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) {
    fail("bits is {}, but must be 2, 4 or 8", bits);
  }
  const auto level_at = [bits](const std::uint8_t* bytes, std::int64_t place) {
    return static_cast<float>(bytes[place * bits / 8] >> place * bits % 8 & ((1 << bits) - 1));
  };
  const std::int64_t blocks = ceil_divide(sizes.depth, sizes.block);
  const std::int64_t column_bytes = blocks * sizes.block * bits / 8;
  const auto levels = packed_bytes(to.weights(1), sizes.columns * column_bytes, "weights");
  require_size(to.weights(2), sizes.columns * blocks, "scales");
  const std::vector<float> scales = to_vector<float>(to.weights(2));

  std::vector<float> zeros(scales.size(), static_cast<float>(1 << (bits - 1)));
  if (to.optional(3) && kind_of(to.weights(3).type()) == NumberKind::Floating) {
    require_size(to.weights(3), sizes.columns * blocks, "zero points");
    zeros = to_vector<float>(to.weights(3));
  } else if (to.optional(3)) {
    const std::int64_t zero_bytes = ceil_divide(blocks * bits, 8);
    const auto packed = packed_bytes(to.weights(3), sizes.columns * zero_bytes, "zero points");
    for (std::int64_t block = 0; block < std::ssize(zeros); ++block) {
      zeros[block] = level_at(&packed[block / blocks * zero_bytes], block % blocks);
    }
  }
  const auto weight_at = [&](std::int64_t column, std::int64_t step) {
    const std::int64_t block = column * blocks + step / sizes.block;
    return (level_at(&levels[column * column_bytes], step) - zeros[block]) * scales[block];
  };
  return to.plus(multiply_unpacked(to, sizes, weight_at), to.optional(5));
}

/// What the 16 codes of bitsandbytes stand for: its 4-bit float, and QLoRA's normal float.
constexpr std::array<std::array<float, 16>, 2> four_bit_codes{{
    {0.F, 1.F / 192, 2.F / 3, 1.F, 1.F / 3, 0.5F, 1.F / 6, 0.25F, -0.F, -1.F / 192, -2.F / 3, -1.F,
     -1.F / 3, -0.5F, -1.F / 6, -0.25F},
    {-1.F, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0.F,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1.F},
}};

/// Blocks run on from one column into the next, and codes fill a byte from its highest bits.
OperandIndex matmul_bnb4(Expansion& to) {
  const PackedSizes sizes(to.attributes());
  const auto kind = to.attributes().required<std::int64_t>("quant_type");
  if ((kind != 0 && kind != 1) || !to.attributes().flag("transB", true)) {
    fail("quant_type must be 0 or 1, and transB 1");
  }
  const std::int64_t count = sizes.columns * sizes.depth;
  const auto codes = packed_bytes(to.weights(1), ceil_divide(count, 2), "weights");
  require_size(to.weights(2), ceil_divide(count, sizes.block), "scales");
  const std::vector<float> scales = to_vector<float>(to.weights(2));
  return multiply_unpacked(to, sizes, [&](std::int64_t column, std::int64_t step) {
    const std::int64_t place = column * sizes.depth + step;
    const int code = place % 2 == 0 ? codes[place / 2] >> 4 : codes[place / 2] & 15;
    return four_bit_codes[kind][code] * scales[place / sizes.block];
  });
}

}  // namespace

Expansions block_weight_expansions() {
  return {{"MatMulNBits", matmul_n_bits}, {"MatMulBnb4", matmul_bnb4}};
}

}  // namespace stagewise
