#include "libpipeline/io/preprocess.hpp"

#include <stb_image_resize.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/error.hpp"
#include "graph/tensor.hpp"
#include "libpipeline/io/codecs.hpp"

namespace stagewise::io {
namespace {

/// What the model wants of a picture.
struct Format {
  std::int64_t channels;
  std::int64_t height;
  std::int64_t width;
  bool channels_first;
  Shape shape;
};

Format format_of(const TensorInfo& input, const ImageOptions& options) {
  Shape shape = input.shape.value_or(Shape(4, free_size));
  const auto refuse = [&] {
    fail("input {} is {}, which takes no image: that needs floats or uint8, with 1 or 3 channels",
         quote(input.name), describe(input.type, input.shape));
  };
  const bool has_batch = shape.size() == 4 && merge_sizes(shape[0], 1);
  if ((!has_batch && shape.size() != 3) ||
      (kind_of(input.type) != NumberKind::Floating && input.type != ElementType::UInt8)) {
    refuse();
  }
  shape[0] = has_batch ? 1 : shape[0];
  const std::span<std::int64_t> sizes = std::span(shape).last(3);
  const auto holds_channels = [](std::int64_t size) { return size == 1 || size == 3; };
  const bool first = holds_channels(sizes[0]) || !holds_channels(sizes[2]);
  std::int64_t& channels = sizes[first ? 0 : 2];
  channels = channels == free_size ? 3 : channels;

  const std::span<std::int64_t> sides = sizes.subspan(first ? 1 : 0, 2);
  if (!options.size.empty() && !compatible(options.size, sides)) {
    fail("the image size is given as {}, but input {} is {}", to_string(options.size),
         quote(input.name), describe(input.type, input.shape));
  }
  for (const std::size_t side : {0, 1}) {
    if (sides[side] == free_size) {
      sides[side] = options.size.empty() ? 224 : options.size[side];
    }
  }
  if (!holds_channels(channels) || sides[0] < 1 || sides[1] < 1) {
    refuse();
  }
  return {channels, sides[0], sides[1], first, shape};
}

/// Bilinear with antialiasing. The sizes and the centre are rounded as torchvision rounds them.
Tensor resized(const Tensor& pixels, const Format& format, const ImageOptions& options) {
  const std::array<std::int64_t, 2> from{pixels.shape()[0], pixels.shape()[1]};
  const std::array<std::int64_t, 2> to{format.height, format.width};
  if (from == to) {
    return pixels;
  }
  const auto zoom_of = [&](std::size_t side) {
    const double covered = std::floor(static_cast<double>(to[side]) / options.crop_share);
    return covered / static_cast<double>(from[side]);
  };
  std::array<float, 2> scale{};
  std::array<float, 2> shift{};
  for (const std::size_t side : {0, 1}) {
    const auto source = static_cast<double>(from[side]);
    const auto target = static_cast<double>(to[side]);
    const double whole =
        options.stretch ? target : std::floor(source * std::max(zoom_of(0), zoom_of(1)) + 1e-6);
    scale[side] = static_cast<float>(whole / source);
    shift[side] = static_cast<float>(std::nearbyint((whole - target) / 2));
  }

  Tensor result = allocate_pixels(to[0], to[1], 3);
  if (stbir_resize_subpixel(pixels.bytes().data(), static_cast<int>(from[1]),
                            static_cast<int>(from[0]), 0, result.bytes().data(),
                            static_cast<int>(to[1]), static_cast<int>(to[0]), 0, STBIR_TYPE_UINT8,
                            3, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP,
                            STBIR_FILTER_TRIANGLE, STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR,
                            nullptr, scale[1], scale[0], shift[1], shift[0]) == 0) {
    throw std::bad_alloc();
  }
  return result;
}

/// `imagenet` is red, green, blue and grey.
std::vector<double> for_each_channel(std::string_view what, std::vector<double> given,
                                     std::array<double, 4> imagenet, std::int64_t channels,
                                     bool bgr) {
  if (given.empty()) {
    given = channels == 1 ? std::vector{imagenet[3]}
                          : std::vector{imagenet[bgr ? 2 : 0], imagenet[1], imagenet[bgr ? 0 : 2]};
  }
  if (given.size() != 1 && std::ssize(given) != channels) {
    fail("the {} has {} numbers, but the input has {} channels", what, given.size(), channels);
  }
  given.resize(channels, double{given[0]});
  return given;
}

}  // namespace

Tensor preprocess(const Tensor& pixels, const TensorInfo& input, const ImageOptions& options) {
  const Format format = format_of(input, options);
  const auto mean = for_each_channel("mean", options.mean, {0.485, 0.456, 0.406, 0.449},
                                     format.channels, options.bgr);
  const auto deviation = for_each_channel(
      "deviation", options.deviation, {0.229, 0.224, 0.225, 0.226}, format.channels, options.bgr);
  const Tensor picture = resized(pixels, format, options);

  Tensor result = allocate_tensor(ElementType::Float32, format.shape);
  const std::int64_t area = format.height * format.width;
  for (std::int64_t channel = 0; channel < format.channels; ++channel) {
    std::array<float, 256> levels{};
    for (int level = 0; level < std::ssize(levels); ++level) {
      const double normalised = (level / options.scale - mean[channel]) / deviation[channel];
      levels[level] = static_cast<float>(input.type == ElementType::UInt8 ? level : normalised);
    }
    const std::uint8_t* rgb = picture.values<std::uint8_t>().data();
    float* target = result.values<float>().data() + channel * (format.channels_first ? area : 1);
    for (std::int64_t pixel = 0; pixel < area; ++pixel, rgb += 3) {
      // Grey is ITU-R BT.601's luma.
      *target =
          levels[format.channels == 1 ? (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000
                                      : rgb[options.bgr ? 2 - channel : channel]];
      target += format.channels_first ? 1 : format.channels;
    }
  }
  return converted(result, input.type);
}

}  // namespace stagewise::io
