#include "libpipeline/backends/cpu/product.hpp"

#include "libpipeline/backends/cpu/parallel.hpp"

namespace stagewise::cpu {
namespace {

/// The panels that all rows pass over before the next ones are started. They stay in the level 2
/// cache, beside the next block as that is prefetched.
constexpr std::int64_t block_bytes = std::int64_t{128} << 10;

struct Range {
  std::int64_t first;
  std::int64_t last;
};

std::int64_t tile_count(const Product& product) {
  return ceil_divide(std::ssize(product.row_starts), tile_rows);
}

std::int64_t panel_count(const Product& product) {
  return ceil_divide(product.panels.columns, product.panels.routines.panel_width);
}

std::int64_t work_of(const Product& product) {
  const Panels& panels = product.panels;
  return std::ssize(product.row_starts) * panels.columns *
             (panels.depth / multiplies_per_work + 1) +
         panels.floats();
}

void multiply_block(const Product& product, const Product::Operands& operands, Range tiles,
                    Range columns, std::int64_t next_columns) {
  const Panels& panels = product.panels;
  Tile tile{.segments = product.segments,
            .segment_length = panels.depth / std::ssize(product.segments),
            .panels = operands.panels + columns.first * panels.depth,
            .columns = columns.last - columns.first,
            .bias = operands.bias + columns.first,
            .bounds = product.activation.bounds,
            .output_stride = product.output_stride};

  // The next block comes from main memory. Its lines are spread over all the work on this one.
  const std::int64_t fetches = (tiles.last - tiles.first) *
                               ceil_divide(tile.columns, panels.routines.panel_width) *
                               (panels.depth / prefetch_period);
  const std::int64_t next_bytes = next_columns * panels.depth * std::int64_t{sizeof(float)};
  tile.prefetch = reinterpret_cast<const std::byte*>(operands.panels + columns.last * panels.depth);
  tile.prefetch_step = std::min<std::int64_t>(ceil_divide(next_bytes, fetches + 1), 64);

  // Rows are shared out evenly, since a last tile of one or two could not fill the FMA units.
  const std::int64_t rows = std::ssize(product.row_starts);
  const std::int64_t all_tiles = tile_count(product);
  const std::int64_t full_tiles = rows - (ceil_divide(rows, all_tiles) - 1) * all_tiles;
  const std::int64_t height = ceil_divide(rows, all_tiles);
  for (std::int64_t number = tiles.first; number < tiles.last; ++number) {
    const std::int64_t row = number * height - std::max<std::int64_t>(number - full_tiles, 0);
    tile.row_count = number < full_tiles ? height : height - 1;
    for (std::int64_t r = 0; r < tile.row_count; ++r) {
      tile.rows[r] = operands.left + product.row_starts[row + r];
    }
    const std::int64_t corner = row * product.output_stride + columns.first;
    tile.residual = operands.residual != nullptr ? operands.residual + corner : nullptr;
    tile.output = operands.output + corner;
    panels.routines.multiply(tile);

    if (product.activation.kind != Activation::Kind::Clamp) {
      for (std::int64_t r = 0; r < tile.row_count; ++r) {
        float* const line = tile.output + r * product.output_stride;
        product.pointwise.activate(product.activation, line, line, tile.columns);
      }
    }
  }
}

void multiply_part(const Product& product, const Product::Operands& operands, Range tiles,
                   Range panels) {
  const std::int64_t width = product.panels.routines.panel_width;
  const std::int64_t panel_bytes = (product.panels.depth + 1) * width * std::int64_t{sizeof(float)};
  const std::int64_t count = panels.last - panels.first;
  const std::int64_t blocks = std::min(ceil_divide(count * panel_bytes, block_bytes), count);
  const auto start_of = [&](std::int64_t block) {
    const std::int64_t panel = panels.first + count * std::min(block, blocks) / blocks;
    return std::min(panel * width, product.panels.columns);
  };
  for (std::int64_t block = 0; block < blocks; ++block) {
    multiply_block(product, operands, tiles, {start_of(block), start_of(block + 1)},
                   start_of(block + 2) - start_of(block + 1));
  }
}

}  // namespace

void Panels::pack(const float* source, std::int64_t depth_stride, std::int64_t column_stride,
                  const double* scales, float* target) const {
  for (std::int64_t first = 0; first < columns; first += routines.panel_width) {
    const std::int64_t count = std::min(routines.panel_width, columns - first);
    const std::int64_t width = round_up(count, routines.lanes);
    for (std::int64_t k = 0; k < depth; ++k, target += width) {
      const float* const line = source + k * depth_stride + first * column_stride;
      if (column_stride == 1 && scales == nullptr) {
        std::copy_n(line, count, target);
      } else {
        for (std::int64_t column = 0; column < count; ++column) {
          const double scale = scales != nullptr ? scales[first + column] : 1;
          target[column] = static_cast<float>(line[column * column_stride] * scale);
        }
      }
      std::fill(target + count, target + width, 0.0F);
    }
  }
}

void Panels::pack_bias(const double* bias, float* target) const {
  for (std::int64_t column = 0; column < padded_columns(); ++column) {
    target[column] = column < columns ? static_cast<float>(bias[column]) : 0;
  }
}

void Product::run_batch(std::int64_t count, const std::function<Operands(std::int64_t)>& operands,
                        const RunContext& context) const {
  if (count < 2 * std::int64_t{context.parallelism()}) {
    for (std::int64_t item = 0; item < count; ++item) {
      run(operands(item), context);
    }
    return;
  }
  parallel_for(context, count, work_of(*this), [&](auto first, auto last) {
    for (std::int64_t item = first; item < last; ++item) {
      multiply_part(*this, operands(item), {0, tile_count(*this)}, {0, panel_count(*this)});
    }
  });
}

void Product::run(const Operands& operands, const RunContext& context) const {
  const std::int64_t all_tiles = tile_count(*this);
  const std::int64_t all_panels = panel_count(*this);
  // Threads share out the larger factor, so that only the smaller is read by all of them.
  if (std::ssize(row_starts) * ceil_divide(panels.depth, std::ssize(segments)) > panels.floats() ||
      all_panels < context.parallelism()) {
    parallel_for(context, all_tiles, work_of(*this) / all_tiles, [&](auto first, auto last) {
      multiply_part(*this, operands, {first, last}, {0, all_panels});
    });
  } else {
    parallel_for(context, all_panels, work_of(*this) / all_panels, [&](auto first, auto last) {
      multiply_part(*this, operands, {0, all_tiles}, {first, last});
    });
  }
}

}  // namespace stagewise::cpu
