// ONNX Runtime's MatMulNBits, MatMulBnb4 and GatherBlockQuantized.

#include "graph/ops/block_weights.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "graph/ops/gather.hpp"
#include "graph/ops/numbers.hpp"
#include "graph/ops/reals.hpp"

namespace stagewise {
namespace {

/// What the 16 codes of bitsandbytes stand for: its 4-bit float, and QLoRA's normal float.
constexpr std::array<std::array<float, 16>, 2> four_bit_codes{{
    {0.F, 1.F / 192, 2.F / 3, 1.F, 1.F / 3, 0.5F, 1.F / 6, 0.25F, -0.F, -1.F / 192, -2.F / 3, -1.F,
     -1.F / 3, -0.5F, -1.F / 6, -0.25F},
    {-1.F, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0.F,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1.F},
}};

std::int64_t checked_block(std::int64_t block) {
  if (block < 16 || block > 1 << 20 || !std::has_single_bit(static_cast<std::uint64_t>(block))) {
    fail("block_size is {}, but must be a power of two from 16 to 2^20", block);
  }
  return block;
}

std::int64_t bits_of(const Attributes& attributes) {
  const std::int64_t bits = attributes.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) {
    fail("bits is {}, but must be 2, 4 or 8", bits);
  }
  return bits;
}

/// The value of an input, if it is known. `are_packed` ones must be bytes.
Tensor sized_input(const Call& call, std::size_t input, std::int64_t size, std::string_view role,
                   bool are_packed) {
  if (are_packed && call.type(input) != ElementType::UInt8) {
    fail("its {} are {}, but must be uint8", role, name_of(call.type(input)));
  }
  const std::int64_t given = call.fact(input).shape ? element_count(call.shape(input)) : free_size;
  if (!merge_sizes(given, size)) {
    fail("its {} have {} elements, but its attributes call for {}", role, given, size);
  }
  return call.value(input);
}

template <std::int64_t Bits>
void unpack_levels(const std::uint8_t* __restrict bytes, std::uint8_t* __restrict levels,
                   std::int64_t count) {
  for (std::int64_t byte = 0; byte < count * Bits / 8; ++byte) {
    for (std::int64_t field = 0; field < 8 / Bits; ++field) {
      levels[byte * (8 / Bits) + field] = packed_level(bytes + byte, field, Bits);
    }
  }
}

void read_floats(const Tensor& numbers, std::int64_t first, std::vector<float>& into) {
  visit_type(numbers.type(), [&]<typename T>() {
    std::ranges::transform(numbers.values<T>().subspan(first, into.size()), into.begin(),
                           convert_number<float, T>);
  });
}

void round_in_blocks(std::span<float> row, std::int64_t block) {
  for (; !row.empty(); row = row.subspan(std::min(block, std::ssize(row)))) {
    const std::span<float> part = row.first(std::min(block, std::ssize(row)));
    float largest = 0;
    std::ranges::for_each(part, [&](float value) { largest = Larger()(largest, std::abs(value)); });
    for (float& value : part) {
      value = std::nearbyint(value * rounding_factor(largest)) * (largest / 127);
    }
  }
}

Types block_product_type(const Call& call) {
  call.require_kind(0, NumberKind::Floating);
  const BlockWeights checked(call);
  return first_type(call);
}

Shapes block_product_shape(const Call& call) {
  const BlockWeights weights(call);
  call.require_rank(0, 1);
  Shape shape = call.shape(0);
  shape.back() = weights.depth;
  call.require_shape(0, shape);
  call.require_shape(5, {weights.columns});
  shape.back() = weights.columns;
  return {shape};
}

void evaluate_block_product(const Call& call, Outputs outputs) {
  const BlockWeights weights(call);
  const std::int64_t depth = weights.depth;
  std::vector<float> left = to_vector<float>(call.value(0));
  const std::int64_t rows = std::ssize(left) / depth;
  for (std::int64_t row = 0; weights.rounds_left && row < rows; ++row) {
    round_in_blocks({&left[row * depth], static_cast<std::size_t>(depth)},
                    std::min(weights.block, longest_rounded_block));
  }
  // The block of each step through the depth, where they are not in order.
  const Integers owners = call.integers(4);
  const Reals bias = call.has(5) ? reals_of(call.value(5)) : Reals(weights.columns);
  Reals result(outputs[0].size());
  Reals line(depth);
  BlockWeights::Column own;
  for (std::int64_t column = 0; column < weights.columns; ++column) {
    weights.read(column, own);
    for (std::int64_t step = 0; step < depth; ++step) {
      const std::int64_t block =
          owners.empty() ? step / weights.block : normalise_index(owners[step], weights.blocks());
      const double level = weights.codes != nullptr ? weights.codes->at(own.levels[step])
                                                    : static_cast<float>(own.levels[step]);
      line[step] = (level - own.zeros[block]) * own.scales[block];
    }
    for (std::int64_t row = 0; row < rows; ++row) {
      result[row * weights.columns + column] =
          std::inner_product(line.begin(), line.end(), &left[row * depth], bias[column]);
    }
  }
  store(std::move(result), outputs[0]);
}

/// A table whose rows, along its last axis, are packed into bytes and have blocks of their own.
struct BlockTable {
  explicit BlockTable(const Call& call)
      : bits(bits_of(call.attributes())),
        block(checked_block(call.attributes().integer("block_size", 128))) {
    call.require_rank(0, 2);
    if (normalise_axis(call.attributes().integer("gather_axis", 0), call.rank(0)) != 0 ||
        normalise_axis(call.attributes().integer("quantize_axis", 1), call.rank(0)) !=
            call.rank(0) - 1 ||
        !is_fixed(call.shape(0))) {
      fail(
          "only a table of fixed shape is supported, with blocks along its last axis and gathered "
          "along its first");
    }
    width = call.shape(0).back() * 8 / bits;
    blocks = ceil_divide(width, block);
    zero_bytes = ceil_divide(blocks * bits, 8);
    const std::int64_t rows = element_count(Sizes(call.shape(0)).first(call.rank(0) - 1));
    sized_input(call, 0, free_size, "weights", true);
    sized_input(call, 2, rows * blocks, "scales", false);
    if (call.has(3)) {
      sized_input(call, 3, rows * zero_bytes, "zero points", true);
    }
  }

  std::int64_t bits;
  std::int64_t block;
  std::int64_t width = 0;
  std::int64_t blocks = 0;
  std::int64_t zero_bytes = 0;
};

Shapes block_gather_shape(const Call& call) {
  const BlockTable table(call);
  Shape shape = concatenated(call.shape(1), Sizes(call.shape(0)).subspan(1));
  shape.back() = table.width;
  return {shape};
}

void evaluate_block_gather(const Call& call, Outputs outputs) {
  const BlockTable table(call);
  const std::int64_t rows_each = element_count(Sizes(call.shape(0)).subspan(1, call.rank(0) - 2));
  const std::uint8_t* const zeros =
      call.has(3) ? call.value(3).values<std::uint8_t>().data() : nullptr;
  Tensor result = outputs[0].type() == ElementType::Float32
                      ? outputs[0]
                      : allocate_tensor(ElementType::Float32, outputs[0].shape());
  float* next = result.values<float>().data();
  std::vector<float> scales(table.blocks);
  for (const std::int64_t index : call.integers(1)) {
    const std::int64_t first = normalise_index(index, call.shape(0)[0]) * rows_each;
    for (std::int64_t row = first; row < first + rows_each; ++row) {
      const std::uint8_t* const levels =
          &call.value(0).values<std::uint8_t>()[row * call.shape(0).back()];
      read_floats(call.value(2), row * table.blocks, scales);
      for (std::int64_t block = 0, at = 0; block < table.blocks; ++block) {
        const int zero = zeros != nullptr
                             ? packed_level(zeros + row * table.zero_bytes, block, table.bits)
                             : 1 << (table.bits - 1);
        for (const std::int64_t end = std::min(at + table.block, table.width); at < end; ++at) {
          *next++ = static_cast<float>(packed_level(levels, at, table.bits) - zero) * scales[block];
        }
      }
    }
  }
  convert_elements(result, outputs[0]);
}

}  // namespace

BlockWeights::BlockWeights(const Call& call)
    : depth(call.attributes().required<std::int64_t>("K")),
      columns(call.attributes().required<std::int64_t>("N")),
      block(checked_block(call.attributes().required<std::int64_t>("block_size"))),
      stated_block_(block) {
  if (depth < 1 || columns < 1) {
    fail("K and N must be above 0");
  }
  check_limits(ElementType::UInt8, Shape{columns, depth});
  call.require_kind(2, NumberKind::Floating);
  call.operation().type == "MatMulBnb4" ? read_bnb4(call) : read_n_bits(call);
}

void BlockWeights::read_n_bits(const Call& call) {
  bits = bits_of(call.attributes());
  usual_zero = static_cast<float>(1 << (bits - 1));
  rounds_left = call.attributes().integer("accuracy_level", 0) == 4 && !call.has(4);
  levels_ = sized_input(call, 1, columns * (blocks() * block * bits / 8), "weights", true);
  scales_ = sized_input(call, 2, columns * blocks(), "scales", false);
  if (call.has(3)) {
    const bool are_packed = kind_of(call.type(3)) != NumberKind::Floating;
    zeros_ =
        sized_input(call, 3, columns * (are_packed ? ceil_divide(blocks() * bits, 8) : blocks()),
                    "zero points", are_packed);
  }
  if (call.has(4)) {
    sized_input(call, 4, depth, "g_idx", false);
  }
}

void BlockWeights::read_bnb4(const Call& call) {
  const auto kind = call.attributes().required<std::int64_t>("quant_type");
  if ((kind != 0 && kind != 1) || !call.attributes().flag("transB", true)) {
    fail("quant_type must be 0 or 1, and transB 1");
  }
  codes = &four_bit_codes.at(kind);
  block = std::gcd(block, depth);
  levels_ = sized_input(call, 1, ceil_divide(columns * depth, 2), "weights", true);
  scales_ = sized_input(call, 2, ceil_divide(columns * depth, stated_block_), "scales", false);
}

void BlockWeights::read_scales(std::int64_t column, std::vector<float>& into) const {
  into.resize(blocks());
  if (codes == nullptr) {
    read_floats(scales_, column * blocks(), into);
    return;
  }
  std::vector<float> one(1);
  for (std::int64_t at = 0; at < blocks(); ++at) {
    read_floats(scales_, (column * depth + at * block) / stated_block_, one);
    into[at] = one[0];
  }
}

void BlockWeights::read(std::int64_t column, Column& into) const {
  const std::int64_t count = blocks() * block;
  into.levels.resize(count);
  read_scales(column, into.scales);
  into.zeros.assign(blocks(), usual_zero);
  const std::uint8_t* const bytes = levels_.values<std::uint8_t>().data();
  if (codes != nullptr) {
    // Here the first of two codes is in the high bits.
    for (std::int64_t step = 0; step < depth; ++step) {
      into.levels[step] = packed_level(bytes, (column * depth + step) ^ 1, 4);
    }
    return;
  }
  const auto unpack = bits == 2   ? unpack_levels<2>
                      : bits == 4 ? unpack_levels<4>
                                  : unpack_levels<8>;
  unpack(bytes + column * (count * bits / 8), into.levels.data(), count);
  if (zeros_.type() == ElementType::UInt8) {
    const std::uint8_t* const own =
        &zeros_.values<std::uint8_t>()[column * ceil_divide(blocks() * bits, 8)];
    for (std::int64_t at = 0; at < blocks(); ++at) {
      into.zeros[at] = packed_level(own, at, bits);
    }
  } else if (zeros_) {
    read_floats(zeros_, column * blocks(), into.zeros);
  }
}

Operators block_weights_operators() {
  const auto product = [](std::string_view type, std::size_t most_inputs) {
    return Operator{
        .type = type,
        .inputs = {3, most_inputs},
        .types = block_product_type,
        .shapes = block_product_shape,
        .evaluate = evaluate_block_product,
        .multiplies = [](const Call& call) { return call.attributes().integer("K", 0); }};
  };
  const auto scales_type = [](const Call& call) {
    call.require_kind(2, NumberKind::Floating);
    return Types{call.type(2)};
  };
  return {product("com.microsoft.MatMulBnb4", 3),
          product("com.microsoft.MatMulNBits", 6),
          {.type = "com.microsoft.GatherBlockQuantized",
           .inputs = {3, 4},
           .types = scales_type,
           .shapes = block_gather_shape,
           .evaluate = evaluate_block_gather}};
}

}  // namespace stagewise
