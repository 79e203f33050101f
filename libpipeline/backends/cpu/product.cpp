#include "libpipeline/backends/cpu/product.hpp"

#include "libpipeline/backends/cpu/parallel.hpp"

namespace stagewise::cpu {
namespace {

/// The panels that all rows pass over before the next ones are started. They stay in the level 2
/// cache, beside the next block as that is prefetched.
constexpr std::int64_t block_bytes = std::int64_t{128} << 10;
/// Slicing a panel costs a pass over the output, which a slight excess does not repay.
constexpr std::int64_t largest_unsliced_bytes = 2 * block_bytes;
constexpr std::int64_t cache_line = 64;
constexpr std::int64_t float_bytes = sizeof(float);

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

/// Passes the rows of `tiles` over one block of weights, whose segments and columns `tile` gives.
/// The `next_bytes` behind it come from main memory, and are fetched evenly meanwhile.
void sweep(const Product& product, const Product::Operands& operands, Range tiles, Tile tile,
           const Activation& activation, std::int64_t next_bytes) {
  const TileRoutines& routines = product.panels.routines;
  const std::int64_t depth = tile.segment_length * std::ssize(tile.segments);
  const std::int64_t fetches = (tiles.last - tiles.first) *
                               ceil_divide(tile.columns, routines.panel_width) *
                               (depth / prefetch_period);
  tile.panels = operands.panels;
  tile.bias = operands.bias;
  tile.bounds = activation.bounds;
  tile.output_stride = product.output_stride;
  tile.prefetch = reinterpret_cast<const std::byte*>(
      operands.panels + round_up(tile.columns, routines.lanes) * depth);
  tile.prefetch_step = std::min(ceil_divide(next_bytes, fetches + 1), cache_line);

  // Rows are shared out evenly, since a last tile of one or two could not fill the FMA units.
  const std::int64_t rows = std::ssize(product.row_starts);
  const std::int64_t height = ceil_divide(rows, tile_count(product));
  const std::int64_t full_tiles = rows - (height - 1) * tile_count(product);
  for (std::int64_t number = tiles.first; number < tiles.last; ++number) {
    const std::int64_t row = number * height - std::max<std::int64_t>(number - full_tiles, 0);
    tile.row_count = number < full_tiles ? height : height - 1;
    for (std::int64_t r = 0; r < tile.row_count; ++r) {
      tile.rows[r] = operands.left + product.row_starts[row + r];
    }
    const std::int64_t corner = row * product.output_stride;
    tile.residual = operands.residual != nullptr ? operands.residual + corner : nullptr;
    tile.output = operands.output + corner;
    routines.multiply(tile);

    if (activation.kind != Activation::Kind::Clamp) {
      for (std::int64_t r = 0; r < tile.row_count; ++r) {
        float* const line = tile.output + r * product.output_stride;
        product.pointwise.activate(activation, line, line, tile.columns);
      }
    }
  }
}

/// One panel that is too deep for the cache, in slices that each add to the output so far.
void sweep_in_slices(const Product& product, Product::Operands operands, Range tiles, Tile tile) {
  const std::int64_t width = round_up(tile.columns, product.panels.routines.lanes);
  const std::int64_t most_depth = block_bytes / (width * float_bytes);
  const std::int64_t length = tile.segment_length;
  const std::int64_t pieces = ceil_divide(length, most_depth);
  const std::int64_t together = std::max<std::int64_t>(most_depth / length, 1);
  const std::vector<float> no_bias(width);
  const float* const left = operands.left;

  for (std::span<const std::int64_t> rest = tile.segments; !rest.empty();) {
    tile.segments = rest.first(std::min(together, std::ssize(rest)));
    rest = rest.subspan(tile.segments.size());
    for (std::int64_t piece = 0; piece < pieces; ++piece) {
      const std::int64_t start = length * piece / pieces;
      tile.segment_length = length * (piece + 1) / pieces - start;
      operands.left = left + start;
      const std::int64_t floats = tile.segment_length * std::ssize(tile.segments) * width;
      const bool is_last = rest.empty() && piece + 1 == pieces;
      sweep(product, operands, tiles, tile, is_last ? product.activation : Activation(),
            floats * float_bytes);
      operands.panels += floats;
      operands.bias = no_bias.data();
      operands.residual = operands.output;
    }
  }
}

void multiply_part(const Product& product, const Product::Operands& operands, Range tiles,
                   Range panels) {
  const std::int64_t depth = product.panels.depth;
  const std::int64_t width = product.panels.routines.panel_width;
  const std::int64_t panel_bytes = std::max<std::int64_t>(depth, 1) * width * float_bytes;
  const std::int64_t count = panels.last - panels.first;
  const std::int64_t blocks =
      ceil_divide(count, std::max<std::int64_t>(block_bytes / panel_bytes, 1));
  const auto start_of = [&](std::int64_t block) {
    const std::int64_t panel = panels.first + count * std::min(block, blocks) / blocks;
    return std::min(panel * width, product.panels.columns);
  };

  for (std::int64_t block = 0; block < blocks; ++block) {
    const std::int64_t column = start_of(block);
    const Product::Operands part{
        operands.left, operands.panels + column * depth, operands.bias + column,
        operands.residual != nullptr ? operands.residual + column : nullptr,
        operands.output + column};
    const Tile tile{.segments = product.segments,
                    .segment_length = depth / std::ssize(product.segments),
                    .columns = start_of(block + 1) - column};
    if (panel_bytes > largest_unsliced_bytes) {
      sweep_in_slices(product, part, tiles, tile);
    } else {
      const std::int64_t next_columns = start_of(block + 2) - start_of(block + 1);
      sweep(product, part, tiles, tile, product.activation, next_columns * depth * float_bytes);
    }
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
