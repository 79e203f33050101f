#include "libpipeline/backends/cpu/schedule/product.hpp"

#include "libpipeline/backends/cpu/schedule/paired_product.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/schedule/scratch.hpp"

namespace stagewise::cpu {
namespace {

/// The panels that all rows pass over before the next ones are started. They stay in the level 2
/// cache, beside the next block as that is prefetched.
constexpr std::int64_t block_bytes = std::int64_t{128} << 10;
/// Slicing a panel costs a pass over the output, which a slight excess does not repay.
constexpr std::int64_t largest_unsliced_bytes = 2 * block_bytes;
/// With fewer rows than this, a thread would wait for its weights.
constexpr std::int64_t least_rows = 24;
/// Sums that have no output gather here for `finish`, within the level 1 cache.
constexpr std::int64_t room_floats = 3072;
constexpr std::int64_t most_late_tiles = 24;
/// Each strip of a product in pairs stages the rows again, which a narrower one would feel.
constexpr std::int64_t least_paired_columns = 512;

std::int64_t panel_count(const Panels& panels) {
  return ceil_divide(panels.columns, panels.routines.panel_width);
}

/// Some rows on their way over one block of weights. The operands start at its corner.
struct Sweep {
  /// `tile` gives the block's segments. What lies behind the block is likely needed next and in
  /// main memory, so the last tiles fetch as much again. Those before them fetch the next rows.
  void run(Tile tile, bool is_last) const {
    const TileRoutines& routines = product.panels.routines;
    const std::int64_t depth = tile.segment_length * std::ssize(tile.segments);
    const std::int64_t floats = round_up(columns.size(), routines.lanes) * depth;
    const std::int64_t tiles = ceil_divide(rows.size(), tile_rows);
    const std::int64_t late_tiles = std::min(tiles, most_late_tiles);
    const std::int64_t fetches =
        ceil_divide(columns.size(), routines.panel_width) * (depth / prefetch_period) + 1;
    const auto fetch = [&](const float* start, std::int64_t count) {
      tile.prefetch = reinterpret_cast<const std::byte*>(start);
      tile.prefetch_step = std::min(count * float_bytes / fetches + 1, cache_line);
    };
    tile.panels = operands.panels;
    tile.columns = columns.size();
    tile.bias = operands.bias;
    tile.bounds = is_last ? product.activation.bounds : Bounds();
    tile.output_stride = operands.output != nullptr ? product.output_stride
                                                    : round_up(columns.size(), routines.lanes);

    // Rows are shared out evenly, since a last tile of one or two could not fill the FMA units.
    const std::int64_t height = rows.size() / tiles;
    const std::int64_t higher = rows.size() % tiles;
    std::int64_t finished = 0;
    for (std::int64_t number = 0, row = 0; number < tiles; ++number) {
      tile.row_count = number < higher ? height + 1 : height;
      for (std::int64_t r = 0; r < tile.row_count; ++r) {
        tile.rows[r] = operands.left + product.row_starts[rows.first + row + r];
      }
      if (number < tiles - late_tiles) {
        const std::int64_t* const next = &product.row_starts[rows.first + row + tile.row_count];
        fetch(operands.left + next[0] + tile.segments.back(), next[tile_rows] - next[0]);
      } else if (number == tiles - late_tiles) {
        fetch(operands.panels + floats, floats / late_tiles);
      }
      const std::int64_t corner = row * product.output_stride;
      tile.residual = operands.residual != nullptr ? operands.residual + corner : nullptr;
      tile.output = operands.output != nullptr ? operands.output + corner
                                               : room + (row - finished) * tile.output_stride;
      routines.multiply(tile);
      row += tile.row_count;
      const bool has_room = operands.output == nullptr && number + 1 < tiles &&
                            (row - finished + tile_rows) * tile.output_stride <= room_floats;
      if (is_last && !has_room) {
        finish({rows.first + std::exchange(finished, row), rows.first + row},
               operands.output != nullptr ? tile.output : room, tile.output_stride);
      }
    }
  }

  void finish(Range done, float* piece, std::int64_t stride) const {
    if (product.activation.kind != Activation::Kind::Clamp) {
      product.pointwise.activate_rows(product.activation, piece, done.size(), stride,
                                      columns.size());
    }
    if (operands.finish != nullptr) {
      (*operands.finish)(done, columns, piece, stride);
    }
  }

  /// One panel that is too deep for the cache, in slices that each add to the output so far.
  void run_in_slices(Tile tile) {
    const TileRoutines& routines = product.panels.routines;
    const std::int64_t width = round_up(columns.size(), routines.lanes);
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
        const Range words = part_of(length, piece, pieces);
        tile.segment_length = words.size();
        operands.left = left + words.first * routines.weights_per_word / routines.left_per_word;
        run(tile, rest.empty() && piece + 1 == pieces);
        operands.panels += tile.segment_length * std::ssize(tile.segments) * width;
        operands.bias = no_bias.data();
        operands.residual = operands.output;
      }
    }
  }

  const Product& product;
  Product::Operands operands;
  Range rows;
  Range columns;
  /// For at least one tile, where there is no output.
  float* room;
};

/// The output and the residual start with the first of the rows.
void multiply_part(const Product& product, const Product::Operands& operands, Range rows,
                   Range panels) {
  const std::int64_t depth = product.panels.depth_words();
  const std::int64_t width = product.panels.routines.panel_width;
  if (operands.pairing != nullptr) {
    multiply_in_pairs(
        product, operands, rows,
        {panels.first * width, std::min(panels.last * width, product.panels.columns)});
    return;
  }
  const std::int64_t panel_bytes = std::max<std::int64_t>(depth, 1) * width * float_bytes;
  // Activations take vectors in fours.
  const std::int64_t blocks =
      ceil_divide(panels.size(), std::max<std::int64_t>(block_bytes / panel_bytes / 2 * 2, 1));
  const Tile tile{.segments = product.segments,
                  .segment_length = depth / std::ssize(product.segments)};

  const bool has_output = operands.output != nullptr;
  const Scratch room(
      has_output || blocks == 0
          ? 0
          : std::max(tile_rows * ceil_divide(panels.size(), blocks) * width, room_floats));
  for (std::int64_t block = 0; block < blocks && rows.size() > 0; ++block) {
    const Range own =
        part_of(panels.size(), operands.is_backward ? blocks - 1 - block : block, blocks);
    const std::int64_t column = (panels.first + own.first) * width;
    Sweep sweep{product,
                {operands.left, operands.panels + column * depth, operands.bias + column,
                 operands.residual != nullptr ? operands.residual + column : nullptr,
                 has_output ? operands.output + column : nullptr, operands.finish},
                rows,
                {column, std::min(column + own.size() * width, product.panels.columns)},
                room.data()};
    const bool is_sliced = has_output && panel_bytes > largest_unsliced_bytes;
    is_sliced ? sweep.run_in_slices(tile) : sweep.run(tile, true);
  }
}

}  // namespace

void Product::count_in_words() {
  for (std::vector<std::int64_t>* const places : {&row_starts, &segments}) {
    for (std::int64_t& place : *places) {
      place /= panels.routines.left_per_word;
    }
  }
}

std::int64_t Product::work(std::int64_t rows) const {
  const std::int64_t steps = panels.depth / panels.routines.left_per_word;
  return rows * panels.columns * (steps / multiplies_per_work + 1) + panels.floats();
}

void Product::run_rows(const Operands& operands, Range rows) const {
  multiply_part(*this, operands, rows, {0, panel_count(panels)});
}

void Product::run_batch(std::int64_t count, const std::function<Operands(std::int64_t)>& operands,
                        const RunContext& context) const {
  if (count < 2 * std::int64_t{context.parallelism()}) {
    for (std::int64_t item = 0; item < count; ++item) {
      run(operands(item), context);
    }
    return;
  }
  parallel_for(context, count, work(std::ssize(row_starts)), [&](auto first, auto last) {
    for (std::int64_t item = first; item < last; ++item) {
      run_rows(operands(item), {0, std::ssize(row_starts)});
    }
  });
}

void Product::run(const Operands& operands, const RunContext& context) const {
  const std::int64_t rows = std::ssize(row_starts);
  const std::int64_t threads = threads_for(context, work(rows));
  if (threads == 1) {
    run_rows(operands, {0, rows});
    return;
  }
  // Threads share out the rows where they can, since each has its own from the step before.
  const std::int64_t all_panels = panel_count(panels);
  const std::int64_t wanted = threads * parts_per_thread;
  std::int64_t bands = std::min(rows / (8 * least_rows * threads), parts_per_thread) * threads;
  if (bands == 0) {
    bands =
        std::clamp(rows / least_rows, std::min(rows, ceil_divide(threads, all_panels)), threads);
  }
  std::int64_t strips = std::min(ceil_divide(wanted, bands), all_panels);
  const std::int64_t fewest = ceil_divide(threads, bands);
  if (rows < least_rows) {
    // Such a product waits for its weights, and each thread may have its own in its cache.
    strips = std::min(strips, fewest);
  } else if (operands.pairing != nullptr) {
    strips = std::min(strips, fewest * std::max<std::int64_t>(
                                           panels.columns / (fewest * least_paired_columns), 1));
  }
  const auto multiply_parts = [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t part = first; part < last; ++part) {
      const Range band = part_of(rows, part / strips, bands);
      Operands own = operands;
      own.output += own.output != nullptr ? band.first * output_stride : 0;
      own.residual += own.residual != nullptr ? band.first * output_stride : 0;
      multiply_part(*this, own, band, part_of(all_panels, part % strips, strips));
    }
  };
  run_in_parts(bands * strips, threads, ceil_divide(bands * strips, threads), multiply_parts);
}

}  // namespace stagewise::cpu
