#include "libpipeline/backends/cpu/kernels/winograd.hpp"

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/schedule/product.hpp"
#include "libpipeline/backends/cpu/schedule/scratch.hpp"
#include "libpipeline/backends/cpu/simd/narrowing.hpp"

namespace stagewise::cpu {
namespace {

/// The points of a batch of tiles stay in the level 2 cache, unless that leaves too few tiles to
/// hide the fetching of the weights.
constexpr std::int64_t batch_floats = 64 << 10;
constexpr std::int64_t least_batch_tiles = 24;

/// Tiles go in batches. A batch has a product for each point and block of groups, whose rows are
/// its tiles.
class WinogradStep {
 public:
  WinogradStep(const WinogradPlan& plan, std::shared_ptr<const WinogradWeights> weights, Slot input,
               const EpilogueTarget& target)
      : plan_(plan),
        weights_(std::move(weights)),
        transformed_(weights_->prepare(plan)),
        tiles_{plan.axes[0].tiles(), plan.axes[1].tiles(), plan.axes[2].tiles()},
        pieces_{plan.axes[0].pieces(), plan.axes[1].pieces(), plan.axes[2].pieces()},
        depth_(plan.pieces() * plan.channels),
        results_(plan.filters + plan.panels.padded_columns() - plan.panels.columns),
        widest_(std::max(depth_, results_)),
        batch_(std::max(batch_floats / (plan.form.points() * widest_), least_batch_tiles)),
        product_{
            .panels = {plan.panels.depth, plan.panels.padded_columns(), plan.panels.routines},
            .row_starts = offsets_of(Shape{2 * batch_}, {depth_}),
            .segments = offsets_of(Shape{plan.blocks > 1 ? plan.pieces() : 1}, {plan.channels}),
            .output_stride = results_},
        direct_{.panels = weights_->filters().panels,
                .row_starts = offsets_of(Shape{plan.form.columns},
                                         {weights_->filters().taps() * plan.channels}),
                .segments = offsets_of(Shape{weights_->filters().taps()}, {plan.channels}),
                .output_stride = output_step(plan.axes[2]),
                .activation = {.bounds = target.activation.bounds}},
        zeros_(std::max(plan.channels, plan.panels.padded_columns())),
        input_(input),
        target_(target) {
    product_.count_in_words();
    for (const TiledAxis& axis : plan.axes) {
      input_pixels_ *= axis.window.input;
      output_pixels_ *= axis.window.output;
    }
  }

  void operator()(const Frame& frame) const {
    const std::int64_t tiles = plan_.tiles();
    const std::int64_t threads = frame.context.parallelism();
    if (threads > 1 && tiles < threads * least_batch_tiles) {
      in_batches({0, tiles}, [&](Range batch) { run_together(frame, batch); });
      return;
    }
    const auto run_batches = [&](std::int64_t first, std::int64_t last) {
      in_batches({first, last}, [&](Range batch) { run_alone(frame, batch); });
    };
    const std::int64_t parts_each = std::clamp(tiles / (threads * batch_), {1}, parts_per_thread);
    parallel_for(frame.context, tiles, work_of_point(batch_) * plan_.form.points() / batch_,
                 run_batches, parts_each);
  }

 private:
  /// Where a tile's output starts.
  struct Corner {
    std::int64_t image;
    std::array<std::int64_t, 3> at;
  };

  std::int64_t work_of_point(std::int64_t tiles) const {
    return product_.work(tiles) * plan_.blocks;
  }

  /// The floats from one output of a tile to the next.
  std::int64_t output_step(const TiledAxis& axis) const {
    return axis.output_stride * axis.window.dilation * plan_.filters;
  }

  /// Equal batches of about `batch_` tiles, and of under twice that.
  template <typename Visit>
  void in_batches(Range tiles, const Visit& visit) const {
    const std::int64_t batches = std::max<std::int64_t>((tiles.size() + batch_ / 2) / batch_, 1);
    for (std::int64_t batch = 0; batch < batches; ++batch) {
      visit(Range{tiles.first + tiles.size() * batch / batches,
                  tiles.first + tiles.size() * (batch + 1) / batches});
    }
  }

  /// An odd number of cache lines, so that the points of a tile fall in different sets.
  std::int64_t stride_for(Range batch) const { return round_up(batch.size() * widest_, 32) + 16; }

  /// Each point's product goes where the point before it was.
  void run_alone(const Frame& frame, Range batch) const {
    const std::int64_t stride = stride_for(batch);
    const Scratch scratch((plan_.form.points() + 1) * stride);
    float* const inputs = scratch.data() + stride;
    transform_inputs(frame, batch, inputs, stride);
    multiply({0, plan_.form.points()}, batch.size(), inputs, scratch.data(), stride);
    transform_outputs(frame, batch, scratch.data(), stride);
  }

  /// For too few tiles to share out, threads share out the points, and so the weights.
  void run_together(const Frame& frame, Range batch) const {
    const std::int64_t stride = stride_for(batch);
    const Scratch scratch(2 * plan_.form.points() * stride);
    float* const inputs = scratch.data();
    float* const outputs = inputs + plan_.form.points() * stride;
    const std::int64_t work = plan_.form.points() * widest_;
    parallel_for(frame.context, batch.size(), work, [&](auto first, auto last) {
      transform_inputs(frame, {batch.first + first, batch.first + last}, inputs + first * depth_,
                       stride);
    });
    parallel_for(frame.context, plan_.form.points(), work_of_point(batch.size()),
                 [&](auto first, auto last) {
                   multiply({first, last}, batch.size(), inputs, outputs, stride);
                 });
    parallel_for(frame.context, batch.size(), work, [&](auto first, auto last) {
      transform_outputs(frame, {batch.first + first, batch.first + last},
                        outputs + first * results_, stride);
    });
  }

  Corner corner_of(std::int64_t tile) const {
    Corner corner{};
    for (const std::size_t axis : {2, 1, 0}) {
      corner.at[axis] = plan_.axes[axis].start_of(tile % tiles_[axis]);
      tile /= tiles_[axis];
    }
    corner.image = tile;
    return corner;
  }

  /// Lists the pixels under `counts` taps along the last two axes, from the taps `first` on.
  void find_pixels(const Frame& frame, const Corner& corner, std::array<std::int64_t, 3> first,
                   std::array<std::int64_t, 2> counts, const float** pixels) const {
    const auto& [z, y, x] = plan_.axes;
    const std::int64_t layer = z.window.source(corner.at[0], first[0]);
    const std::int64_t start = corner.image * input_pixels_ + layer * z.input_stride;
    std::array<std::int64_t, 6> offsets;
    for (std::int64_t along = 0; along < counts[1]; ++along) {
      const std::int64_t column = x.window.source(corner.at[2], first[2] + along);
      offsets[along] = x.window.is_inside(column) ? column * x.input_stride * plan_.channels : -1;
    }
    const float* const zeros = zeros_.data();
    for (std::int64_t down = 0; down < counts[0]; ++down, pixels += counts[1]) {
      const std::int64_t row = y.window.source(corner.at[1], first[1] + down);
      if (!z.window.is_inside(layer) || !y.window.is_inside(row)) {
        std::fill_n(pixels, counts[1], zeros);
        continue;
      }
      const float* const line =
          frame.floats(input_) + (start + row * y.input_stride) * plan_.channels;
      std::transform(offsets.begin(), offsets.begin() + counts[1], pixels,
                     [=](std::int64_t offset) { return offset < 0 ? zeros : line + offset; });
    }
  }

  void transform_inputs(const Frame& frame, Range tiles, float* points, std::int64_t stride) const {
    const auto& [z, y, x] = plan_.axes;
    WinogradPatch patch{.channels = plan_.channels, .points = points, .point_stride = stride};
    for (std::int64_t tile = tiles.first; tile < tiles.last; ++tile) {
      const Corner corner = corner_of(tile);
      for (std::int64_t layer = 0; layer < pieces_[0]; ++layer) {
        for (std::int64_t down = 0; down < pieces_[1]; ++down) {
          for (std::int64_t along = 0; along < pieces_[2]; ++along) {
            find_pixels(frame, corner, {layer, down * y.taps(), along * x.taps()},
                        {y.span(), x.span()}, patch.pixels.data());
            plan_.form.transform_input(patch);
            patch.points += plan_.channels;
          }
        }
      }
    }
  }

  void multiply(Range points, std::int64_t tiles, float* inputs, float* outputs,
                std::int64_t stride) const {
    const Panels& panels = plan_.panels;
    const float* const weights = transformed_.panels.values<float>().data();
    const std::int64_t words = plan_.channels / plan_.blocks / panels.routines.left_per_word;
    for (std::int64_t point = points.first; point < points.last; ++point) {
      float* const left = inputs + point * stride;
      if (panels.routines.left_per_word > 1) {
        narrowing_.to_bfloat16(left, left, tiles * depth_);
      }
      for (std::int64_t block = 0; block < plan_.blocks; ++block) {
        const std::int64_t matrix = point * plan_.blocks + block;
        product_.run_rows({left + block * words, weights + matrix * panels.floats(), zeros_.data(),
                           nullptr, outputs + point * stride + block * panels.columns, nullptr,
                           transformed_.pairings[matrix]},
                          {0, tiles});
      }
    }
  }

  void transform_outputs(const Frame& frame, Range tiles, const float* points,
                         std::int64_t stride) const {
    const auto& [z, y, x] = plan_.axes;
    for (std::int64_t number = tiles.first; number < tiles.last; ++number, points += results_) {
      const Corner corner = corner_of(number);
      const std::int64_t offset =
          (corner.image * output_pixels_ + corner.at[0] * z.output_stride +
           corner.at[1] * y.output_stride + corner.at[2] * x.output_stride) *
          plan_.filters;
      const WinogradTile tile{points,
                              stride,
                              plan_.filters,
                              weights_->bias().data(),
                              target_.residual ? frame.floats(target_.residual) + offset : nullptr,
                              target_.activation.bounds,
                              frame.floats(target_.output) + offset,
                              output_step(y),
                              output_step(x),
                              y.extent_from(corner.at[1]),
                              x.extent_from(corner.at[2])};
      if (!plan_.form.transform_output(tile) && !fill_with_nan(frame, corner, tile)) {
        redo_directly(frame, corner, tile);
      }
      for (std::int64_t row = 0;
           target_.activation.kind != Activation::Kind::Clamp && row < tile.rows; ++row) {
        product_.pointwise.activate_rows(target_.activation, tile.output + row * tile.row_stride,
                                         tile.columns, tile.column_stride, plan_.filters);
      }
    }
  }

  /// Copies the window of one output, in the order of the direct algorithm's taps.
  void gather_window(const Frame& frame, const Corner& place, float* target) const {
    const auto& [z, y, x] = plan_.axes;
    for_each_position(Shape{z.window.kernel, y.window.kernel, x.window.kernel}, [&](Sizes tap) {
      const float* pixel = nullptr;
      find_pixels(frame, place, {tap[0], tap[1], tap[2]}, {1, 1}, &pixel);
      const std::int64_t number = tap[0] * plan_.axes[0].tap_stride +
                                  tap[1] * plan_.axes[1].tap_stride +
                                  tap[2] * plan_.axes[2].tap_stride;
      std::copy_n(pixel, plan_.channels, target + number * plan_.channels);
    });
  }

  /// Once a NaN has spread through a network, every tile would be redone. This spares that where
  /// each of the tile's windows has one in its middle tap's first channel, and says whether it has.
  bool fill_with_nan(const Frame& frame, const Corner& corner, const WinogradTile& tile) const {
    const auto& [z, y, x] = plan_.axes;
    for (std::int64_t output = 0; output < tile.rows * tile.columns; ++output) {
      Corner place = corner;
      place.at[1] += output / tile.columns * y.window.dilation;
      place.at[2] += output % tile.columns * x.window.dilation;
      const float* pixel = nullptr;
      find_pixels(frame, place, {z.window.kernel / 2, y.window.kernel / 2, x.window.kernel / 2},
                  {1, 1}, &pixel);
      if (weights_->filters().groups > 1 || !std::isnan(*pixel)) {
        return false;
      }
    }
    for (std::int64_t output = 0; output < tile.rows * tile.columns; ++output) {
      std::fill_n(tile.output + output / tile.columns * tile.row_stride +
                      output % tile.columns * tile.column_stride,
                  plan_.filters, NAN);
    }
    return true;
  }

  void redo_directly(const Frame& frame, const Corner& corner, const WinogradTile& tile) const {
    const Filters& filters = weights_->filters();
    const Scratch windows(tile.columns * direct_.row_starts[1]);
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      for (std::int64_t column = 0; column < tile.columns; ++column) {
        Corner place = corner;
        place.at[1] += row * plan_.axes[1].window.dilation;
        place.at[2] += column * plan_.axes[2].window.dilation;
        gather_window(frame, place, windows.data() + direct_.row_starts[column]);
      }
      const std::int64_t offset = row * tile.row_stride;
      for (std::int64_t group = 0; group < filters.groups; ++group) {
        direct_.run_rows(
            filters.operands(weights_->direct(), group, windows.data(),
                             tile.residual != nullptr ? tile.residual + offset : nullptr,
                             tile.output + offset),
            {0, tile.columns});
      }
    }
  }

  WinogradPlan plan_;
  std::shared_ptr<const WinogradWeights> weights_;
  const WinogradWeights::Transformed& transformed_;
  /// Along each axis.
  std::array<std::int64_t, 3> tiles_;
  std::array<std::int64_t, 3> pieces_;
  /// Of one image.
  std::int64_t input_pixels_ = 1;
  std::int64_t output_pixels_ = 1;
  /// The floats of one point of a tile: going in, coming out, and the more of the two. Products
  /// write whole vectors, so each block spills into the next one's place, and the last needs room
  /// for that.
  std::int64_t depth_;
  std::int64_t results_;
  std::int64_t widest_;
  std::int64_t batch_;
  Product product_;
  Product direct_;
  std::vector<float> zeros_;
  Slot input_;
  EpilogueTarget target_;
  NarrowingRoutines narrowing_ = narrowing_routines();
};

}  // namespace

Step winograd_step(const WinogradPlan& plan, std::shared_ptr<const WinogradWeights> weights,
                   Slot input, const EpilogueTarget& target) {
  return WinogradStep(plan, std::move(weights), input, target);
}

}  // namespace stagewise::cpu
