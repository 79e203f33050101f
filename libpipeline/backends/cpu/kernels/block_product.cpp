// Matrix products whose constant weights stay narrow in memory: levels in blocks, and 16-bit
// floats. Each row's result is the same, bit for bit, whatever other rows there are.

#include "libpipeline/backends/cpu/kernels/matmul.hpp"
#include "libpipeline/backends/cpu/kernels/pointwise.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/schedule/product.hpp"
#include "libpipeline/backends/cpu/schedule/scratch.hpp"
#include "libpipeline/backends/cpu/steps/block_panels.hpp"

namespace stagewise::cpu {
namespace {

/// Widening a panel costs as much as multiplying three rows by it. More rows than this would not
/// stay in the level 2 cache from one panel to the next.
constexpr std::int64_t most_band_rows = 264;
/// Fewer would not repay a thread for reading all the weights.
constexpr std::int64_t least_band_rows = 64;

class BlockProduct {
 public:
  BlockProduct(const BlockPanels& panels, std::int64_t rows)
      : panels_(panels), rows_(rows), width_(panels.tiles.panel_width), no_bias_(width_) {
    if (panels.rounds_left) {
      multiply_rounded_ = routines_.multiply_rounded.at(static_cast<int>(panels.format.coding));
    }
    const std::int64_t block = panels.format.block;
    stride_ = panels.blocks() * (multiply_rounded_ != nullptr ? block / 4 + 3 : block);
  }

  const char* name() const {
    return multiply_rounded_ != nullptr ? "block_product_int8" : "block_product";
  }

  /// Takes the left factor as it is, or adds the step that pads and rounds its rows.
  void take_left(Scheduler& scheduler, Slot floats) {
    const std::int64_t depth = panels_.depth;
    left_ = stride_ == depth && !panels_.rounds_left ? floats : scheduler.scratch(rows_ * stride_);
    if (left_ == floats) {
      return;
    }
    scheduler.add([*this, floats, depth](const Frame& frame) {
      const std::int64_t padded = panels_.blocks() * panels_.format.block;
      parallel_for(frame.context, rows_, 3 * depth, [&](auto first, auto last) {
        const Scratch room(padded);
        for (std::int64_t row = first; row < last; ++row) {
          const float* source = frame.floats(floats) + row * depth;
          float* const target = frame.floats(left_) + row * stride_;
          if (padded > depth) {
            float* const whole = panels_.rounds_left ? room.data() : target;
            std::fill(std::copy_n(source, depth, whole), whole + padded, 0.0F);
            source = whole;
          }
          if (panels_.rounds_left) {
            routines_.round(panels_.format, source, panels_.blocks(), multiply_rounded_ == nullptr,
                            target);
          }
        }
      });
    });
  }

  void run(const Frame& frame, const EpilogueTarget& target) const {
    // With rows enough, each thread keeps its own, and few panels leave none idle.
    const std::int64_t threads = frame.context.parallelism();
    const std::int64_t bands = round_up(ceil_divide(rows_, most_band_rows),
                                        rows_ >= least_band_rows * threads ? threads : 1);
    const std::int64_t band_rows = ceil_divide(rows_, bands);
    const std::int64_t work = width_ * panels_.depth * (band_rows + 3) / multiplies_per_work;
    parallel_for(frame.context, bands * panels_.count(), work, [&](auto first, auto last) {
      const Scratch sums(band_rows * width_);
      for (std::int64_t item = first; item < last; ++item) {
        const Range rows = part_of(rows_, item / panels_.count(), bands);
        const float* const panel = panels_.panel(item % panels_.count());
        multiply({panels_.format, frame.floats(left_) + rows.first * stride_, stride_, rows.size(),
                  panel + width_, panels_.blocks(), panel, sums.data()});
        finish(frame, target, sums.data(), rows, item % panels_.count() * width_);
      }
    });
  }

 private:
  /// Calls `visit(first, count)` for nearly equal runs of rows, none longer than `most`.
  static void for_tiles(std::int64_t rows, std::int64_t most, const auto& visit) {
    const std::int64_t tiles = ceil_divide(rows, most);
    for (std::int64_t number = 0, first = 0; number < tiles; ++number) {
      const std::int64_t count = rows / tiles + (number < rows % tiles ? 1 : 0);
      visit(std::exchange(first, first + count), count);
    }
  }

  void multiply(const BlockTile& all) const {
    if (multiply_rounded_ == nullptr) {
      all.rows <= routines_.few_rows ? routines_.multiply_few(all) : multiply_widened(all);
      return;
    }
    // A lone tile fetches its own weights a little ahead. Several share out the next panel's.
    const std::int64_t tiles = ceil_divide(all.rows, routines_.rounded_rows);
    const std::int64_t share = ceil_divide(panels_.block_floats(), tiles);
    constexpr std::int64_t lead_floats = 512;
    const float* ahead = all.panel + (tiles == 1 ? lead_floats : panels_.panel_floats());
    for_tiles(all.rows, routines_.rounded_rows, [&](std::int64_t first, std::int64_t count) {
      multiply_rounded_({all.format, all.left + first * stride_, stride_, count, all.panel,
                         all.blocks, all.bias, all.sums + first * width_, ahead, share});
      ahead += share * all.blocks;
    });
  }

  void multiply_widened(const BlockTile& all) const {
    const Scratch floats(block_chunk * width_);
    const std::int64_t chunk_blocks = block_chunk / all.format.block;
    const std::int64_t chunk_floats = chunk_blocks * panels_.block_floats();
    const std::int64_t fetches = ceil_divide(all.rows, tile_rows) * block_chunk / prefetch_period;
    for (std::int64_t block = 0; block < all.blocks; block += chunk_blocks) {
      const std::int64_t count = std::min(chunk_blocks, all.blocks - block);
      const float* const narrow = all.panel + block * panels_.block_floats();
      routines_.widen(all.format, narrow, count, floats.data());
      const std::array start{block * all.format.block};
      Tile tile{
          .segments = start,
          .segment_length = count * all.format.block,
          .panels = floats.data(),
          .columns = width_,
          .bias = block == 0 ? all.bias : no_bias_.data(),
          .output_stride = width_,
          .prefetch = reinterpret_cast<const std::byte*>(narrow + count * panels_.block_floats()),
          .prefetch_step = std::min<std::int64_t>(
              chunk_floats * float_bytes * chunk_blocks / count / fetches + 1, 64)};
      for_tiles(all.rows, tile_rows, [&](std::int64_t first, std::int64_t rows) {
        tile.row_count = rows;
        for (std::int64_t r = 0; r < rows; ++r) {
          tile.rows[r] = all.left + (first + r) * stride_;
        }
        tile.output = all.sums + first * width_;
        tile.residual = block == 0 ? nullptr : tile.output;
        panels_.tiles.multiply(tile);
      });
    }
  }

  void finish(const Frame& frame, const EpilogueTarget& target, const float* sums, Range rows,
              std::int64_t column) const {
    const std::int64_t corner = rows.first * panels_.columns + column;
    const std::int64_t columns = std::min(width_, panels_.columns - column);
    float* const output = frame.floats(target.output) + corner;
    routines_.finish({sums, rows.size(), columns,
                      target.residual ? frame.floats(target.residual) + corner : nullptr,
                      target.activation.bounds, output, panels_.columns});
    if (target.activation.kind != Activation::Kind::Clamp) {
      pointwise_.activate_rows(target.activation, output, rows.size(), panels_.columns, columns);
    }
  }

  const BlockPanels& panels_;
  std::int64_t rows_;
  std::int64_t width_;
  std::vector<float> no_bias_;
  BlockRoutines routines_ = block_routines();
  PointwiseRoutines pointwise_ = pointwise_routines();
  /// Null unless the left factor is multiplied as int8.
  BlockRoutines::Multiply multiply_rounded_ = nullptr;
  Slot left_;
  /// In floats, from one row of that to the next.
  std::int64_t stride_;
};

/// `epilogue` starts with the product, whose first input is the left factor.
Kernel block_kernel(BlockPanels packed, const Epilogue& epilogue) {
  return [epilogue,
          panels = std::make_shared<const BlockPanels>(std::move(packed))](Scheduler& scheduler) {
    const OperandIndex left = scheduler.operation(epilogue.operations.front()).inputs[0];
    BlockProduct product(*panels, element_count(scheduler.shape(left)) / panels->depth);
    product.take_left(scheduler, scheduler.read(left, Layout::RowMajor));
    scheduler.note(product.name());
    schedule_with_epilogue(scheduler, epilogue, Layout::RowMajor, [&](EpilogueTarget target) {
      scheduler.add([=](const Frame& frame) { product.run(frame, target); });
    });
  };
}

/// The `Cast` that `widen_halves` leaves before a product.
std::optional<Match> match_halves(const GraphView& view, OperationIndex cast) {
  const OperandIndex narrow = view.operation(cast).input(0);
  const OperandIndex wide = view.operation(cast).outputs[0];
  const Tensor* const weights = view.graph().constant(narrow);
  const OperationIndex head = view.sole_consumer(wide);
  if (weights == nullptr || kind_of(weights->type()) != NumberKind::Floating ||
      size_of(weights->type()) != 2 || weights->size() == 0 || !head ||
      !is_float_product(view, head) || view.operation(head).input(1) != wide ||
      view.operation(head).attributes.flag("transA")) {
    return std::nullopt;
  }
  const std::optional<DenseLayer> layer = find_dense_layer(view, head, weights);
  if (!layer) {
    return std::nullopt;
  }
  Match match{
      layer->epilogue.operations,
      [=](Packing& packing) {
        return packing.tuning().precision == Precision::BFloat16
                   ? dense_kernel(*layer, converted(*weights, ElementType::Float32), packing)
                   : block_kernel({*weights, layer->is_transposed, layer->epilogue.affine, packing},
                                  layer->epilogue);
      },
      narrow};
  match.operations.insert(match.operations.begin(), cast);
  return match;
}

}  // namespace

std::optional<Match> match_block_product(const GraphView& view, OperationIndex head) {
  const Call call = view.call(head);
  const Operation& operation = call.operation();
  if (operation.is("Cast")) {
    return match_halves(view, head);
  }
  if ((!operation.is("com.microsoft.MatMulNBits") && !operation.is("com.microsoft.MatMulBnb4")) ||
      !view.is_float(head) || call.has(4) ||
      !std::ranges::all_of(std::array{1, 2, 3, 5}, [&](int input) { return call.knows(input); })) {
    return std::nullopt;
  }
  const BlockWeights sizes(call);
  const Reals bias = call.has(5) ? reals_of(call.value(5)) : Reals(sizes.columns);
  if (sizes.block < 16 || std::ssize(bias) != sizes.columns) {
    return std::nullopt;
  }
  const Epilogue epilogue =
      match_epilogue(view, head, {sizes.columns, 1}, {Reals(sizes.columns, 1), bias}, true);
  const auto build = [=](Packing& packing) {
    return block_kernel({BlockWeights(call), call.has(3), epilogue.affine, packing}, epilogue);
  };
  return Match{
      epilogue.operations, build, operation.inputs[1], {operation.inputs[2], operation.input(3)}};
}

}  // namespace stagewise::cpu
