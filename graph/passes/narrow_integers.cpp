#include <algorithm>
#include <bit>
#include <numeric>

#include "graph/ir/editor.hpp"
#include "graph/ops/block_weights.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/reals.hpp"
#include "graph/passes/passes.hpp"

namespace stagewise {
namespace {

/// A constant of 2-bit, 4-bit or 8-bit integers, as a file packs it.
struct PackedIntegers {
  static std::optional<PackedIntegers> of(const Attribute& value) {
    if (const auto* const tensor = std::get_if<Tensor>(&value);
        tensor != nullptr && is_byte(tensor->type())) {
      return PackedIntegers{*tensor, tensor->shape(), 8, tensor->type() == ElementType::Int8};
    }
    const auto* const kept = std::get_if<OpaqueAttribute>(&value);
    const int bits = kept != nullptr ? narrow_integer_bits(kept->raw_type) : 0;
    if (bits == 0) {
      return std::nullopt;
    }
    const std::int64_t needed =
        ceil_divide(checked_byte_count(ElementType::UInt8, kept->raw_shape) * bits, 8);
    if (kept->raw_data.size() != needed) {
      fail("a weight holds {} bytes, but {} integers of {} bits need {}", kept->raw_data.size(),
           to_string(kept->raw_shape), bits, needed);
    }
    return PackedIntegers{kept->raw_data, kept->raw_shape, bits, kept->raw_type % 2 == 0};
  }

  /// What makes every number one from 0 on.
  int offset() const { return is_signed ? 1 << (bits - 1) : 0; }
  /// With that added.
  int level(std::int64_t place) const { return packed_level(data, place, bits) ^ offset(); }

  Tensor as_bytes() const {
    Tensor result = allocate_tensor(is_signed ? ElementType::Int8 : ElementType::UInt8, shape);
    for (std::int64_t place = 0; std::byte & byte : result.bytes()) {
      byte = static_cast<std::byte>(level(place++) - offset());
    }
    return result;
  }

  Tensor bytes;
  Shape shape;
  std::int64_t bits;
  bool is_signed;
  const std::uint8_t* data = reinterpret_cast<const std::uint8_t*>(bytes.bytes().data());
};

/// [rows, the bytes of `count` levels], where `level_at(row, place)` gives the first `known`.
Tensor packed_rows(std::int64_t rows, std::int64_t count, std::int64_t known, std::int64_t bits,
                   const auto& level_at) {
  Tensor packed(ElementType::UInt8, {rows, ceil_divide(count * bits, 8)});
  std::uint8_t* line = packed.values<std::uint8_t>().data();
  for (std::int64_t row = 0; row < rows; ++row, line += packed.shape()[1]) {
    for (std::int64_t place = 0; place < known; ++place) {
      line[place * bits >> 3] |= level_at(row, place) << (place * bits & 7);
    }
  }
  return packed;
}

/// The inputs and the attributes of a `DequantizeLinear`, or their like.
struct Dequantised {
  /// Whether a matrix has one scale and zero point for each of so many blocks along `depth_axis`,
  /// for each line along it, or for all.
  bool fits_blocks(std::int64_t depth_axis, std::int64_t blocks) const {
    if (zeros && (element_count(zeros->shape) != scales.size() || zeros->bits != levels.bits ||
                  zeros->is_signed != levels.is_signed)) {
      return false;
    }
    const std::int64_t rows = levels.shape[1 - depth_axis];
    const bool is_along_depth = normalise_axis(axis, 2) == depth_axis;
    if (block <= 0) {
      return scales.size() == 1 || (!is_along_depth && scales.shape() == Shape{rows});
    }
    return is_along_depth &&
           scales.shape() == (depth_axis == 0 ? Shape{blocks, rows} : Shape{rows, blocks});
  }

  PackedIntegers levels;
  Tensor scales;
  std::optional<PackedIntegers> zeros;
  std::int64_t axis;
  std::int64_t block;
};

/// A matrix in the form of `BlockWeights`, with each of its lines along `depth_axis` as a row.
struct BlockRows {
  static std::optional<BlockRows> of(const Dequantised& given, std::int64_t depth_axis,
                                     bool pads_rows) {
    const PackedIntegers& all = given.levels;
    if (all.shape.size() != 2 || element_count(all.shape) == 0 || given.axis < -2 ||
        given.axis > 1) {
      return std::nullopt;
    }
    const std::int64_t depth = all.shape[depth_axis];
    const std::int64_t rows = all.shape[1 - depth_axis];
    const std::int64_t block =
        given.block > 0 ? given.block : std::max<std::int64_t>(std::gcd(depth, 128), 16);
    const std::int64_t blocks = ceil_divide(depth, block);
    if (!given.fits_blocks(depth_axis, blocks) || block < 16 || block > 1 << 20 ||
        !std::has_single_bit(static_cast<std::uint64_t>(block)) ||
        (!pads_rows && depth * all.bits % 8 != 0)) {
      return std::nullopt;
    }
    const auto parameter = [&](std::int64_t row, std::int64_t at) {
      return given.block <= 0  ? row % given.scales.size()
             : depth_axis == 0 ? at * rows + row
                               : row * blocks + at;
    };
    BlockRows made{depth, rows, block};
    made.levels = packed_rows(
        rows, pads_rows ? blocks * block : depth, depth, all.bits, [&](auto row, auto at) {
          return all.level(depth_axis == 0 ? at * rows + row : row * depth + at);
        });
    made.scales = allocate_tensor(given.scales.type(), {rows, blocks});
    visit_type(given.scales.type(), [&]<typename T>() {
      for (std::int64_t at = 0; T & scale : made.scales.values<T>()) {
        scale = given.scales.values<T>()[parameter(at / blocks, at % blocks)];
        ++at;
      }
    });
    if (given.zeros || !all.is_signed) {
      made.zeros = packed_rows(rows, blocks, blocks, all.bits, [&](auto row, auto at) {
        return given.zeros ? given.zeros->level(parameter(row, at)) : 0;
      });
    }
    return made;
  }

  std::int64_t depth;
  std::int64_t rows;
  std::int64_t block;
  Tensor levels;
  Tensor scales;
  /// No tensor where all are the middle level.
  Tensor zeros;
};

bool is_linear(const Operation& operation, std::string_view type) {
  return operation.type == type &&
         (operation.domain.empty() || operation.domain == "com.microsoft");
}

class Packer : Editor {
 public:
  using Editor::Editor;

  /// Replaces the products and the gathers whose weights can stay packed.
  void keep_packed() {
    for (const Operation& operation : old()) {
      if (operation.outputs.size() != 1 || !within(operation, [&] { return replace(operation); })) {
        kept_.push_back(&operation);
      }
    }
    for (const Operation* const operation : kept_) {
      graph().operations.add(*operation);
    }
  }

  /// Gives the other operations on narrow integers bytes in their place.
  void widen() {
    for (const Operation& operation : old()) {
      within(operation, [&] { add_widened(operation); });
    }
  }

 private:
  /// That of a weight, or of the `Constant` node that stands for one.
  Attribute attribute_of(OperandIndex operand) const {
    while (const Operation* const copy = maker(operand, "Identity")) {
      operand = copy->input(0);
    }
    if (const Tensor* const value = graph().constant(operand)) {
      return *value;
    }
    const OperationIndex index = operand ? links().producer[operand] : OperationIndex();
    const Operation* const source = index ? &old()[index] : nullptr;
    return source != nullptr && source->type == "Constant" && source->attributes.has("value")
               ? source->attributes.all().at("value")
               : Attribute();
  }

  /// The scales are that input, and the zero points the next.
  std::optional<Dequantised> read(const Operation& operation, std::size_t scales_input,
                                  std::int64_t axis, std::int64_t block) const {
    const auto levels = PackedIntegers::of(attribute_of(operation.input(0)));
    const Attribute scales = attribute_of(operation.input(scales_input));
    const auto zeros = PackedIntegers::of(attribute_of(operation.input(scales_input + 1)));
    if (!levels || !std::holds_alternative<Tensor>(scales) ||
        (!zeros && operation.input(scales_input + 1)) ||
        kind_of(std::get<Tensor>(scales).type()) != NumberKind::Floating) {
      return std::nullopt;
    }
    return Dequantised{*levels, std::get<Tensor>(scales), zeros, axis, block};
  }

  /// Bytes without blocks are left to `use_integer_products`.
  std::optional<Dequantised> dequantised(OperandIndex operand) const {
    const Operation* source = maker(operand, "DequantizeLinear");
    source = source != nullptr ? source : maker(operand, "com.microsoft.DequantizeLinear");
    if (source == nullptr || source->attributes.integer("output_dtype", 0) != 0) {
      return std::nullopt;
    }
    auto found = read(*source, 1, source->attributes.integer("axis", 1),
                      source->attributes.integer("block_size", 0));
    return found && (found->levels.bits < 8 || found->block > 0) ? found : std::nullopt;
  }

  bool replace(const Operation& operation) {
    const Attributes& attributes = operation.attributes;
    if (operation.is("com.microsoft.GatherBlockQuantized")) {
      const auto table = read(operation, 2, attributes.integer("quantize_axis", 1),
                              attributes.integer("block_size", 128));
      return table && table->levels.bits < 8 &&
             (add_gather(operation, *table, "gather_axis") ||
              add_unpacked_gather(operation, *table));
    }
    if (operation.is("Gather")) {
      const auto table = dequantised(operation.input(0));
      return table && add_gather(operation, *table, "axis");
    }
    return is_plain_product(operation) && add_product(operation);
  }

  void add_packed(const Operation& origin, std::string type, std::vector<OperandIndex> inputs,
                  const BlockRows& rows, Attributes attributes) {
    inputs.push_back(constant(origin, "scales", rows.scales));
    if (rows.zeros) {
      inputs.push_back(constant(origin, "zeros", rows.zeros));
    }
    attributes.set("block_size", rows.block);
    add(origin, std::move(type), std::move(inputs), std::move(attributes));
    last().name = origin.name;
    last().domain = "com.microsoft";
    last().opset = 1;
  }

  bool add_product(const Operation& product) {
    const Operation* const transpose = maker(product.input(1), "Transpose");
    const auto weights = dequantised(transpose != nullptr ? transpose->input(0) : product.input(1));
    if (!weights || (transpose != nullptr &&
                     transpose->attributes.integers("perm", {1, 0}) != Integers{1, 0})) {
      return false;
    }
    const auto rows = BlockRows::of(
        *weights, (transpose != nullptr) != product.attributes.flag("transB") ? 1 : 0, true);
    if (!rows) {
      return false;
    }
    const Tensor levels = reshaped(rows->levels, {rows->rows, rows->scales.shape()[1],
                                                  rows->block * weights->levels.bits / 8});
    add_packed(product, "MatMulNBits", {product.input(0), constant(product, "levels", levels)},
               *rows, {{"K", rows->depth}, {"N", rows->rows}, {"bits", weights->levels.bits}});
    if (product.input(2)) {
      add(product, "Add", {last().outputs[0], product.input(2)});
    }
    stand_in_for(product);
    release(product.input(1));
    return true;
  }

  bool add_gather(const Operation& gather, const Dequantised& table, std::string_view axis) {
    const auto rows =
        gather.attributes.integer(axis, 0) == 0 ? BlockRows::of(table, 1, false) : std::nullopt;
    if (rows) {
      add_packed(gather, "GatherBlockQuantized",
                 {constant(gather, "levels", rows->levels), gather.input(1)}, *rows,
                 {{"bits", table.levels.bits}});
      stand_in_for(gather);
      release(gather.input(0));
    }
    return rows.has_value();
  }

  bool add_unpacked_gather(Operation gather, const Dequantised& table) {
    gather.opset = 21;
    const OperandIndex values =
        add(gather, "DequantizeLinear",
            {constant(gather, "levels", table.levels.as_bytes()), gather.input(2),
             table.zeros ? constant(gather, "zeros", table.zeros->as_bytes()) : OperandIndex()},
            {{"axis", table.axis}, {"block_size", table.block}});
    add(gather, "Gather", {values, gather.input(1)},
        {{"axis", gather.attributes.integer("gather_axis", 0)}});
    stand_in_for(gather);
    return true;
  }

  /// Frees the weights behind an operand whose only reader has gone, so that a model is never in
  /// memory twice.
  void release(OperandIndex operand) {
    for (; operand && sole_reader(operand) != nullptr;
         operand = old()[links().producer[operand]].input(0)) {
      if (!links().producer[operand]) {
        graph().facts[operand].value = {};
        return;
      }
      old()[links().producer[operand]].attributes = {};
    }
  }

  void add_widened(Operation operation) {
    const bool quantises = is_linear(operation, "QuantizeLinear");
    if (!is_linear(operation, "DequantizeLinear") &&
        (!quantises || !is_only_dequantised(operation))) {
      graph().operations.add(operation);
      return;
    }
    const auto code =
        static_cast<int>(quantises ? operation.attributes.integer("output_dtype", 0) : 0);
    std::int64_t bits = narrow_integer_bits(code);
    bool is_signed = code % 2 == 0;
    for (OperandIndex& input : operation.inputs) {
      if (const auto narrow = PackedIntegers::of(attribute_of(input)); narrow && narrow->bits < 8) {
        input = constant(operation, "bytes", narrow->as_bytes());
        bits = narrow->bits;
        is_signed = narrow->is_signed;
      }
    }
    graph().operations.add(operation);
    if (quantises && bits > 0) {
      const ElementType type = is_signed ? ElementType::Int8 : ElementType::UInt8;
      const std::int64_t least = is_signed ? -(1 << (bits - 1)) : 0;
      const auto bound = [&](std::int64_t value) {
        return constant(operation, "bound", converted(Tensor::of<std::int64_t>({}, {value}), type));
      };
      last().attributes.set("output_dtype", static_cast<std::int64_t>(type));
      const OperandIndex bytes = last().outputs[0] = operand(operation, "bytes");
      operation.opset = std::max(operation.opset, 13);
      add(operation, "Clip", {bytes, bound(least), bound(least + (1 << bits) - 1)});
      stand_in_for(operation);
    }
  }

  /// Then nothing can tell the type of its levels.
  bool is_only_dequantised(const Operation& quantiser) const {
    return quantiser.outputs.size() == 1 && !links().is_output[quantiser.outputs[0]] &&
           std::ranges::all_of(links().consumers[quantiser.outputs[0]], [&](OperationIndex reader) {
             return is_linear(old()[reader], "DequantizeLinear");
           });
  }

  std::vector<const Operation*> kept_;
};

}  // namespace

void use_block_weights(Graph& graph) {
  const auto dequantises = [](const Operation& operation) {
    return operation.type == "DequantizeLinear" || operation.type == "GatherBlockQuantized";
  };
  if (std::ranges::any_of(graph.operations, dequantises)) {
    Packer(graph).keep_packed();
    prune(graph);
    Packer(graph).widen();
    prune(graph);
  }
}

}  // namespace stagewise
