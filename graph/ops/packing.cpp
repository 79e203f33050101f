// Pack and Unpack: small codes as the digits of groups, whose bits follow each other in words.

#include <bit>

#include "graph/base/limits.hpp"
#include "graph/ops/operator.hpp"

namespace stagewise {
namespace {

struct Coding {
  Coding(const Attributes& attributes, ElementType word_type) : word_bits(8 * size_of(word_type)) {
    const std::int64_t bits = attributes.integer("bits", 0);
    radix = bits >= 1 && bits <= 8 ? 1 << bits : attributes.integer("radix", 0);
    group_size = attributes.integer("group_size", bits != 0 ? 1 : 0);
    if (attributes.has("bits") == attributes.has("radix") || radix < 2 || radix > 256 ||
        group_size < 1) {
      fail("it needs either bits from 1 to 8, or a radix from 2 to 256 and a group_size");
    }
    if (word_type != ElementType::UInt8 && word_type != ElementType::UInt32) {
      fail("words must be uint8 or uint32, not {}", name_of(word_type));
    }
    std::int64_t groups = 1;
    for (std::int64_t digit = 0; digit < group_size; ++digit) {
      if (__builtin_mul_overflow(groups, radix, &groups)) {
        fail("a group of {} codes does not fit in 63 bits", group_size);
      }
    }
    group_bits = static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(groups - 1)));
  }

  std::int64_t words_for(std::int64_t codes) const {
    return codes == free_size ? free_size
                              : ceil_divide(ceil_divide(codes, group_size) * group_bits, word_bits);
  }

  std::int64_t word_bits;
  std::int64_t radix = 0;
  std::int64_t group_size = 0;
  std::int64_t group_bits = 0;
};

using Row = std::vector<std::uint64_t>;

/// Fills each row of `output` along the axis from that row of the input.
void transform_rows(const Call& call, Tensor& output,
                    const std::function<void(const Row&, Row&)>& transform) {
  const Row input = to_vector<std::uint64_t>(call.value(0));
  const AxisSplit from(call.shape(0), call.axis(-1));
  const std::int64_t extent = output.shape()[call.axis(-1)];
  Row result(output.size());
  for (std::int64_t row = 0; row < from.outer * from.inner; ++row) {
    const std::int64_t outer = row / from.inner;
    Row source(from.extent);
    for (std::int64_t place = 0; place < from.extent; ++place) {
      source[place] = input[(outer * from.extent + place) * from.inner + row % from.inner];
    }
    Row target(extent);
    transform(source, target);
    for (std::int64_t place = 0; place < extent; ++place) {
      result[(outer * extent + place) * from.inner + row % from.inner] = target[place];
    }
  }
  convert_elements(Tensor::of(output.shape(), result), output);
}

Types pack_type(const Call& call) {
  call.require_kind(0, NumberKind::Integer);
  return {element_type_from_code(call.attributes().integer("output_type", 2))};
}

Shapes pack_shape(const Call& call) {
  Shape shape = call.shape(0);
  shape[call.axis(-1)] =
      Coding(call.attributes(), pack_type(call)[0]).words_for(shape[call.axis(-1)]);
  return {shape};
}

void evaluate_pack(const Call& call, Outputs outputs) {
  const Coding coding(call.attributes(), outputs[0].type());
  transform_rows(call, outputs[0], [&](const Row& codes, Row& words) {
    for (std::int64_t first = 0, bit = 0; first < std::ssize(codes); first += coding.group_size) {
      std::uint64_t group = 0;
      for (std::int64_t code = std::min(first + coding.group_size, std::ssize(codes));
           code-- > first;) {
        if (codes[code] >= static_cast<std::uint64_t>(coding.radix)) {
          fail("the code {} is not below the radix {}", codes[code], coding.radix);
        }
        group = group * coding.radix + codes[code];
      }
      for (std::int64_t place = 0; place < coding.group_bits; ++place, ++bit) {
        words[bit / coding.word_bits] |= (group >> place & 1) << bit % coding.word_bits;
      }
    }
  });
}

Shapes unpack_shape(const Call& call) {
  Shape shape = call.shape(0);
  const std::int64_t words = std::exchange(shape[call.axis(-1)], free_size);
  const Coding coding(call.attributes(), call.type(0));
  if (call.knows(1)) {
    const std::int64_t count = to_vector<std::int64_t>(call.scalar(1))[0];
    if (count < 0 || count > limits::tensor_bytes || !merge_sizes(words, coding.words_for(count))) {
      fail("{} words do not hold {} codes", words, count);
    }
    shape[call.axis(-1)] = count;
  }
  return {shape};
}

void evaluate_unpack(const Call& call, Outputs outputs) {
  const Coding coding(call.attributes(), call.type(0));
  transform_rows(call, outputs[0], [&](const Row& words, Row& codes) {
    for (std::int64_t first = 0, bit = 0; first < std::ssize(codes); first += coding.group_size) {
      std::uint64_t group = 0;
      for (std::int64_t place = 0; place < coding.group_bits; ++place, ++bit) {
        group |= (words[bit / coding.word_bits] >> bit % coding.word_bits & 1) << place;
      }
      for (std::int64_t code = first; code < std::min(first + coding.group_size, std::ssize(codes));
           ++code) {
        codes[code] = std::exchange(group, group / coding.radix) % coding.radix;
      }
    }
  });
}

}  // namespace

Operators packing_operators() {
  return {
      {.type = "Pack", .types = pack_type, .shapes = pack_shape, .evaluate = evaluate_pack},
      {.type = "Unpack",
       .inputs = {2},
       .types = [](const Call&) { return Types{ElementType::UInt8}; },
       .shapes = unpack_shape,
       .evaluate = evaluate_unpack,
       .shaping_inputs = {1}},
  };
}

}  // namespace stagewise
