#include "libpipeline/checkpoint/matrices.hpp"

#include <algorithm>

#include "graph/tensor/shape.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/checkpoint/quantise.hpp"

namespace stagewise::checkpoint {
namespace {

/// The rows that are read before their pages are given back.
constexpr std::int64_t resident_rows = 1024;
/// The columns that are transposed in one sweep over the rows. They fill whole cache lines.
constexpr std::int64_t band_columns = 64;

/// Reads each row into the start of `row`, and calls `use`.
void for_each_row(const Matrix& matrix, std::span<float> row, const std::function<void()>& use) {
  for (const Rows& rows : matrix) {
    const std::int64_t depth = rows.tensor.shape[1];
    for (std::int64_t done = 0; done < rows.count; done += resident_rows) {
      const std::int64_t first = rows.first + done;
      const std::int64_t count = std::min(resident_rows, rows.count - done);
      for (std::int64_t at = first; at < first + count; ++at) {
        rows.tensor.read(at * depth, row.first(depth));
        use();
      }
      rows.tensor.evict(first * depth, count * depth);
    }
  }
}

ElementType float_type_for(const Matrix& matrix, Weights format) {
  if (format != Weights::AsStored) {
    return format == Weights::BFloat16 ? ElementType::BFloat16 : ElementType::Float32;
  }
  const ElementType first = matrix.front().tensor.type;
  const auto is_alike = [&](const Rows& rows) { return rows.tensor.type == first; };
  return std::ranges::all_of(matrix, is_alike) ? first : ElementType::Float32;
}

void append_rows(ModelWriter& model, const Matrix& matrix, const WrittenMatrix& written) {
  Tensor row(ElementType::Float32, {written.depth});
  for_each_row(matrix, row.values<float>(),
               [&] { model.append(converted(row, written.type).bytes()); });
}

void append_columns(ModelWriter& model, const Matrix& matrix, const WrittenMatrix& written) {
  // With a stride of a large power of two, a band's columns would fight over a few cache sets.
  const std::int64_t stride = round_up(written.rows, 32) + 16;
  std::vector<float> band(std::min(band_columns, written.depth) * stride);
  for (std::int64_t start = 0; start < written.depth; start += band_columns) {
    std::vector<float> piece(std::min(band_columns, written.depth - start));
    std::int64_t target = 0;
    for (const Rows& rows : matrix) {
      for (std::int64_t row = rows.first; row < rows.first + rows.count; ++row, ++target) {
        rows.tensor.read(row * written.depth + start, piece);
        for (std::int64_t column = 0; column < std::ssize(piece); ++column) {
          band[column * stride + target] = piece[column];
        }
      }
    }
    for (std::int64_t column = 0; column < std::ssize(piece); ++column) {
      const Tensor line =
          Tensor::borrow(ElementType::Float32, {written.rows}, &band[column * stride]);
      model.append(converted(line, written.type).bytes());
    }
  }
  for (const Rows& rows : matrix) {
    rows.tensor.evict(rows.first * written.depth, rows.count * written.depth);
  }
}

void write_quantised(ModelWriter& model, const std::string& name, const Matrix& matrix,
                     WrittenMatrix& written) {
  const std::int64_t blocks = ceil_divide(written.depth, block_size);
  const std::int64_t block_bytes = block_size * written.bits / 8;
  written.values = model.begin_weight(fmt::format("{}_Q{}", name, written.bits), ElementType::UInt8,
                                      {written.rows, blocks, block_bytes});
  // Zeros fill the last block.
  std::vector<float> row(blocks * block_size);
  std::vector<std::uint8_t> levels(blocks * block_bytes);
  Tensor scales(ElementType::Float32, {written.rows, blocks});
  std::span<float> next_scales = scales.values<float>();
  for_each_row(matrix, row, [&] {
    within("weight", name,
           [&] { quantise_blocks(row, written.bits, levels, next_scales.first(blocks)); });
    next_scales = next_scales.subspan(blocks);
    model.append(std::as_bytes(std::span(levels)));
  });
  written.scales = model.weight(name + "_scales", scales);
}

OperandIndex as_float32(ModelWriter& model, const std::string& scope, OperandIndex values,
                        ElementType type) {
  return type == ElementType::Float32
             ? values
             : model.add(scope, "Cast", {values},
                         {{"to", static_cast<std::int64_t>(ElementType::Float32)}});
}

}  // namespace

WrittenMatrix write_matrix(ModelWriter& model, const std::string& name, const Matrix& matrix,
                           Weights format, MatrixUse use) {
  WrittenMatrix written{.rows = sum_of<std::int64_t>(matrix, &Rows::count),
                        .depth = matrix.front().tensor.shape[1]};
  if (format == Weights::Q4 || format == Weights::Q8) {
    written.bits = format == Weights::Q4 ? 4 : 8;
    write_quantised(model, name, matrix, written);
    return written;
  }
  written.type = float_type_for(matrix, format);
  written.is_transposed = use == MatrixUse::Product;
  if (written.is_transposed) {
    written.values = model.begin_weight(name, written.type, {written.depth, written.rows});
    append_columns(model, matrix, written);
  } else {
    written.values = model.begin_weight(name, written.type, {written.rows, written.depth});
    append_rows(model, matrix, written);
  }
  return written;
}

OperandIndex add_product(ModelWriter& model, const std::string& scope, OperandIndex input,
                         const WrittenMatrix& matrix) {
  if (matrix.scales) {
    return model.add(scope, "com.microsoft.MatMulNBits", {input, matrix.values, matrix.scales},
                     {{"K", matrix.depth},
                      {"N", matrix.rows},
                      {"bits", std::int64_t{matrix.bits}},
                      {"block_size", block_size},
                      {"accuracy_level", std::int64_t{4}}});
  }
  const OperandIndex columns = matrix.is_transposed ? matrix.values
                                                    : model.add(scope, "Transpose", {matrix.values},
                                                                {{"perm", Integers{1, 0}}});
  return model.add(scope, "MatMul", {input, as_float32(model, scope, columns, matrix.type)});
}

OperandIndex add_lookup(ModelWriter& model, const std::string& scope, OperandIndex numbers,
                        const WrittenMatrix& table) {
  if (!table.scales) {
    return as_float32(model, scope, model.add(scope, "Gather", {table.values, numbers}),
                      table.type);
  }
  const std::int64_t padded = round_up(table.depth, block_size);
  const OperandIndex bytes = model.add(
      scope, "Reshape", {table.values, model.list({table.rows, padded * table.bits / 8})});
  const OperandIndex rows =
      model.add(scope, "com.microsoft.GatherBlockQuantized", {bytes, numbers, table.scales},
                {{"bits", std::int64_t{table.bits}},
                 {"block_size", block_size},
                 {"gather_axis", std::int64_t{0}},
                 {"quantize_axis", std::int64_t{1}}});
  return padded == table.depth
             ? rows
             : model.add(scope, "Slice",
                         {rows, model.list({0}), model.list({table.depth}), model.list({-1})});
}

}  // namespace stagewise::checkpoint
