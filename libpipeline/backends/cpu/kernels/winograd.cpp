#include "libpipeline/backends/cpu/kernels/winograd.hpp"

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/schedule/product.hpp"
#include "libpipeline/backends/cpu/schedule/scratch.hpp"
#include "libpipeline/backends/cpu/simd/narrowing.hpp"
#include "libpipeline/backends/cpu/steps/plane.hpp"

namespace stagewise::cpu {
namespace {

/// With fewer channels or filters, the transforms cost more than they save.
constexpr std::int64_t least_winograd_channels = 16;
/// Fetching a weight from main memory takes as long as multiplying it with this many tiles.
constexpr double tiles_per_fetch = 12;
/// Transforming one float takes as long as this many multiplications.
constexpr double multiplies_per_transform = 6;
/// The points of a block of tiles stay in the level 2 cache, unless that leaves too few tiles to
/// hide the fetching of the weights.
constexpr std::int64_t block_floats = 64 << 10;
constexpr std::int64_t least_block_tiles = 24;

/// The products of a block: one for each point, whose rows are the tiles.
class WinogradStep {
 public:
  WinogradStep(const WinogradForm& form, const Plane& plane, const Panels& direct, Tensor packed,
               const TileRoutines& routines, Tensor transformed, Slot input,
               const EpilogueTarget& target)
      : form_(form),
        plane_(plane),
        filters_(direct.columns),
        across_(ceil_divide(plane.x.output, form.side)),
        down_(ceil_divide(plane.y.output, form.side)),
        widest_(std::max(plane.channels, filters_)),
        block_(std::max(block_floats / (form.points() * widest_), least_block_tiles)),
        product_{.panels = {plane.channels, filters_, routines},
                 .row_starts = offsets_of(Shape{2 * block_}, {plane.channels}),
                 .segments = {0},
                 .output_stride = filters_},
        direct_{.panels = direct,
                .row_starts = offsets_of(Shape{form.side}, {plane.channels}),
                .segments = offsets_of(Shape{3}, {(form.side + 2) * plane.channels}),
                .output_stride = filters_,
                .activation = {.bounds = target.activation.bounds}},
        zeros_(std::max(plane.channels, direct.padded_columns())),
        packed_(std::move(packed)),
        transformed_(std::move(transformed)),
        input_(input),
        target_(target) {
    product_.count_in_words();
  }

  void operator()(const Frame& frame) const {
    const std::int64_t tiles = plane_.images * down_ * across_;
    const std::int64_t threads = frame.context.parallelism();
    if (threads > 1 && tiles < threads * least_block_tiles) {
      in_blocks({0, tiles}, [&](Range block) { run_together(frame, block); });
      return;
    }
    const auto run_blocks = [&](std::int64_t first, std::int64_t last) {
      in_blocks({first, last}, [&](Range block) { run_alone(frame, block); });
    };
    const std::int64_t parts_each = std::clamp(tiles / (threads * block_), {1}, parts_per_thread);
    parallel_for(frame.context, tiles, product_.work(block_) * form_.points() / block_, run_blocks,
                 parts_each);
  }

 private:
  /// Where a tile's output starts.
  struct Corner {
    std::int64_t image;
    std::int64_t y;
    std::int64_t x;
  };

  /// Equal blocks of about `block_` tiles, and of under twice that.
  template <typename Visit>
  void in_blocks(Range tiles, const Visit& visit) const {
    const std::int64_t blocks = std::max<std::int64_t>((tiles.size() + block_ / 2) / block_, 1);
    for (std::int64_t block = 0; block < blocks; ++block) {
      visit(Range{tiles.first + tiles.size() * block / blocks,
                  tiles.first + tiles.size() * (block + 1) / blocks});
    }
  }

  /// An odd number of cache lines, so that the points of a tile fall in different sets.
  std::int64_t stride_for(Range block) const { return round_up(block.size() * widest_, 32) + 16; }

  /// Each point's product goes where the point before it was.
  void run_alone(const Frame& frame, Range block) const {
    const std::int64_t stride = stride_for(block);
    const Scratch scratch((form_.points() + 1) * stride);
    float* const inputs = scratch.data() + stride;
    transform_inputs(frame, block, inputs, stride);
    multiply({0, form_.points()}, block.size(), inputs, scratch.data(), stride);
    transform_outputs(frame, block, scratch.data(), stride);
  }

  /// For too few tiles to share out, threads share out the points, and so the weights.
  void run_together(const Frame& frame, Range block) const {
    const std::int64_t stride = stride_for(block);
    const Scratch scratch(2 * form_.points() * stride);
    float* const inputs = scratch.data();
    float* const outputs = inputs + form_.points() * stride;
    const std::int64_t work = form_.points() * widest_;
    parallel_for(frame.context, block.size(), work, [&](auto first, auto last) {
      transform_inputs(frame, {block.first + first, block.first + last},
                       inputs + first * plane_.channels, stride);
    });
    parallel_for(frame.context, form_.points(), product_.work(block.size()),
                 [&](auto first, auto last) {
                   multiply({first, last}, block.size(), inputs, outputs, stride);
                 });
    parallel_for(frame.context, block.size(), work, [&](auto first, auto last) {
      transform_outputs(frame, {block.first + first, block.first + last},
                        outputs + first * filters_, stride);
    });
  }

  Corner corner_of(std::int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * form_.side,
            tile % across_ * form_.side};
  }

  WinogradPatch patch_at(const Frame& frame, Corner corner) const {
    WinogradPatch patch;
    patch.channels = plane_.channels;
    const float** pixel = patch.pixels.data();
    for (std::int64_t down = 0; down < form_.side + 2; ++down) {
      const std::int64_t y = plane_.y.source(corner.y, down);
      for (std::int64_t along = 0; along < form_.side + 2; ++along) {
        const std::int64_t x = plane_.x.source(corner.x, along);
        const std::int64_t place = (corner.image * plane_.y.input + y) * plane_.x.input + x;
        *pixel++ = plane_.y.is_inside(y) && plane_.x.is_inside(x)
                       ? frame.floats(input_) + place * plane_.channels
                       : zeros_.data();
      }
    }
    return patch;
  }

  void transform_inputs(const Frame& frame, Range tiles, float* points, std::int64_t stride) const {
    for (std::int64_t tile = tiles.first; tile < tiles.last; ++tile, points += plane_.channels) {
      WinogradPatch patch = patch_at(frame, corner_of(tile));
      patch.points = points;
      patch.point_stride = stride;
      form_.transform_input(patch);
    }
  }

  void multiply(Range points, std::int64_t tiles, float* inputs, float* outputs,
                std::int64_t stride) const {
    const float* const weights = transformed_.values<float>().data();
    for (std::int64_t point = points.first; point < points.last; ++point) {
      float* const left = inputs + point * stride;
      if (product_.panels.routines.left_per_word > 1) {
        narrowing_.to_bfloat16(left, left, tiles * plane_.channels);
      }
      product_.run_rows({left, weights + point * product_.panels.floats(), zeros_.data(), nullptr,
                         outputs + point * stride},
                        {0, tiles});
    }
  }

  void transform_outputs(const Frame& frame, Range tiles, const float* points,
                         std::int64_t stride) const {
    const std::int64_t row_stride = plane_.x.output * filters_;
    const float* const bias = packed_.values<float>().data() + direct_.panels.floats();
    for (std::int64_t number = tiles.first; number < tiles.last; ++number, points += filters_) {
      const Corner corner = corner_of(number);
      const std::int64_t offset =
          (corner.image * plane_.y.output + corner.y) * row_stride + corner.x * filters_;
      const WinogradTile tile{points,
                              stride,
                              filters_,
                              bias,
                              target_.residual ? frame.floats(target_.residual) + offset : nullptr,
                              target_.activation.bounds,
                              frame.floats(target_.output) + offset,
                              row_stride,
                              std::min(form_.side, plane_.y.output - corner.y),
                              std::min(form_.side, plane_.x.output - corner.x)};
      if (!form_.transform_output(tile)) {
        redo_directly(patch_at(frame, corner), tile);
      }
      if (target_.activation.kind != Activation::Kind::Clamp) {
        product_.pointwise.activate_rows(target_.activation, tile.output, tile.rows, row_stride,
                                         tile.columns * filters_);
      }
    }
  }

  void redo_directly(const WinogradPatch& patch, const WinogradTile& tile) const {
    const Scratch pixels(form_.points() * patch.channels);
    for (std::int64_t pixel = 0; pixel < form_.points(); ++pixel) {
      std::copy_n(patch.pixels[pixel], patch.channels, pixels.data() + pixel * patch.channels);
    }
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      const std::int64_t offset = row * tile.row_stride;
      direct_.run_rows(
          {pixels.data() + row * direct_.segments[1], packed_.values<float>().data(), tile.bias,
           tile.residual != nullptr ? tile.residual + offset : nullptr, tile.output + offset},
          {0, tile.columns});
    }
  }

  WinogradForm form_;
  Plane plane_;
  std::int64_t filters_;
  /// Tiles.
  std::int64_t across_;
  std::int64_t down_;
  std::int64_t widest_;
  std::int64_t block_;
  Product product_;
  Product direct_;
  std::vector<float> zeros_;
  Tensor packed_;
  Tensor transformed_;
  Slot input_;
  EpilogueTarget target_;
  NarrowingRoutines narrowing_ = narrowing_routines();
};

/// Each row of `points` is float32 panels, and of the result the same as `panels` lie.
Tensor narrowed(const Tensor& points, const Panels& panels) {
  Tensor result = allocate_tensor(ElementType::Float32, {points.shape()[0], panels.floats()});
  for (std::int64_t point = 0; point < points.shape()[0]; ++point) {
    panels.narrow(&points.values<float>()[point * points.shape()[1]],
                  &result.values<float>()[point * panels.floats()]);
  }
  return result;
}

}  // namespace

bool Winograd::can_take(const Call& call) {
  const Shape& weights = call.shape(1);
  const auto are_ones = [&](std::string_view attribute) {
    return std::ranges::all_of(call.attributes().integers(attribute),
                               [](std::int64_t step) { return step == 1; });
  };
  return weights.size() == 4 && weights[2] == 3 && weights[3] == 3 &&
         std::min(weights[0], weights[1]) >= least_winograd_channels &&
         call.attributes().integer("group", 1) == 1 && are_ones("strides") && are_ones("dilations");
}

std::int64_t Winograd::best_side(const Window& window, std::int64_t images, std::int64_t channels,
                                 std::int64_t filters, std::int64_t speed) {
  const auto tiles_of = [&](std::int64_t side) {
    return static_cast<double>(images) * static_cast<double>(ceil_divide(window[0].output, side)) *
           static_cast<double>(ceil_divide(window[1].output, side));
  };
  const auto weights = static_cast<double>(channels * filters);
  // The more weights must pay for themselves by a margin.
  double least =
      0.85 * 9 * weights * std::max(tiles_of(1), tiles_per_fetch) / static_cast<double>(speed);
  std::int64_t best = 0;
  for (const std::int64_t side : {2, 4}) {
    // A narrow product must make up for its rounding, too.
    const double gain = side == 2 && speed > 1 ? 0.9 * static_cast<double>(speed) : 1;
    const double cost =
        static_cast<double>((side + 2) * (side + 2)) *
        (weights * std::max(tiles_of(side), tiles_per_fetch) / gain +
         tiles_of(side) * static_cast<double>(channels + filters) * multiplies_per_transform);
    best = cost < least ? side : best;
    least = std::min(least, cost);
  }
  return best;
}

const Tensor& Winograd::prepare(std::int64_t side) const {
  const WinogradForm& form = forms_[side / 2 - 1];
  const std::lock_guard lock(mutex_);
  Tensor& transformed = transformed_[side / 2 - 1];
  if (!transformed) {
    const std::int64_t channels = panels_.depth / 9;
    const std::int64_t point_floats = panels_.floats() / 9;
    transformed = allocate_tensor(ElementType::Float32, {form.points(), point_floats});
    for (std::int64_t first = 0; first < panels_.columns; first += panels_.routines.panel_width) {
      const std::int64_t width =
          std::min(panels_.routines.panel_width, panels_.padded_columns() - first);
      form.transform_weights(&packed_.values<float>()[first * panels_.depth], channels * width,
                             &transformed.values<float>()[first * channels], point_floats);
    }
    if (routines_for(side).weights_per_word > 1) {
      transformed = narrowed(transformed, {channels, panels_.columns, routines_for(side)});
    }
  }
  return transformed;
}

Step Winograd::step(std::int64_t side, const Window& window, std::int64_t images, Slot input,
                    const EpilogueTarget& target) const {
  return WinogradStep(forms_[side / 2 - 1], Plane(Shape{images, panels_.depth / 9}, window),
                      panels_, packed_, routines_for(side), prepare(side), input, target);
}

}  // namespace stagewise::cpu
