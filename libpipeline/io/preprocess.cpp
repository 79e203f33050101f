#include "libpipeline/io/preprocess.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/base/error.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/io/codecs.hpp"

namespace stagewise::io {
namespace {

ImageFormat format_of(const TensorInfo& input, const ImageOptions& options) {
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
  return {input.type, channels, sides[0], sides[1], first, has_batch};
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

Shape ImageFormat::shape() const {
  Shape sizes = channels_first ? Shape{channels, height, width} : Shape{height, width, channels};
  sizes.insert(sizes.begin(), has_batch ? 1 : 0, 1);
  return sizes;
}

ImagePreparer::ImagePreparer(const ImageFormat& format, const ImageOptions& options)
    : format_(format), options_(options), levels_(format.channels) {
  const auto mean = for_each_channel("mean", options.mean, {0.485, 0.456, 0.406, 0.449},
                                     format.channels, options.bgr);
  const auto deviation = for_each_channel(
      "deviation", options.deviation, {0.229, 0.224, 0.225, 0.226}, format.channels, options.bgr);
  for (std::int64_t channel = 0; channel < format.channels; ++channel) {
    for (int level = 0; level < std::ssize(levels_[channel]); ++level) {
      const double normalised = (level / options.scale - mean[channel]) / deviation[channel];
      levels_[channel][level] =
          static_cast<float>(format.type == ElementType::UInt8 ? level : normalised);
    }
  }
}

// For a crop, the sizes and the centre are rounded as torchvision rounds them.
std::array<Side, 2> ImagePreparer::placement(const Shape& picture) const {
  const std::array<std::int64_t, 2> to{format_.height, format_.width};
  const Fit fit = picture[0] == to[0] && picture[1] == to[1] ? Fit::Stretch : options_.fit;
  const auto zoom_of = [&](std::size_t side) {
    const double share = fit == Fit::Crop ? options_.crop_share : 1;
    return std::floor(static_cast<double>(to[side]) / share) / static_cast<double>(picture[side]);
  };
  std::array<Side, 2> sides{};
  for (const std::size_t side : {0, 1}) {
    const auto source = static_cast<double>(picture[side]);
    const auto target = static_cast<double>(to[side]);
    double whole = target;
    double offset = 0;
    if (fit == Fit::Crop) {
      whole = std::floor(source * std::max(zoom_of(0), zoom_of(1)) + 1e-6);
      offset = -std::nearbyint((whole - target) / 2);
    } else if (fit == Fit::Letterbox) {
      whole = std::max(std::round(source * std::min(zoom_of(0), zoom_of(1))), 1.0);
      offset = std::floor((target - whole) / 2);
    }
    sides[side] = {picture[side], std::llround(whole), std::llround(offset)};
  }
  return sides;
}

Tensor ImagePreparer::resized(const Tensor& pixels) const {
  if (pixels.shape()[0] == format_.height && pixels.shape()[1] == format_.width) {
    return pixels;
  }
  const auto [rows, columns] = placement(pixels.shape());
  Tensor result = allocate_pixels(format_.height, format_.width, 3);
  std::ranges::fill(result.values<std::uint8_t>(), options_.border);
  draw_resized(pixels, rows, columns, result);
  return result;
}

Tensor ImagePreparer::prepare(const Tensor& pixels) const {
  const Tensor picture = resized(pixels);
  Tensor result = allocate_tensor(ElementType::Float32, format_.shape());
  const std::int64_t area = format_.height * format_.width;
  const std::int64_t step = format_.channels_first ? 1 : format_.channels;
  for (std::int64_t channel = 0; channel < format_.channels; ++channel) {
    const std::int64_t colour = options_.bgr ? 2 - channel : channel;
    const std::uint8_t* rgb = picture.values<std::uint8_t>().data();
    float* target = result.values<float>().data() + channel * (format_.channels_first ? area : 1);
    for (std::int64_t pixel = 0; pixel < area; ++pixel, rgb += 3, target += step) {
      // Grey is ITU-R BT.601's luma.
      *target = levels_[channel][format_.channels == 1
                                     ? (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000
                                     : rgb[colour]];
    }
  }
  return converted(result, format_.type);
}

bool takes_images(const TensorInfo& input) try {
  format_of(input, {});
  return true;
} catch (const Error&) {
  return false;
}

Tensor preprocess(const Tensor& pixels, const TensorInfo& input, const ImageOptions& options) {
  if (input.type == ElementType::UInt8 && input.shape == Shape{free_size, free_size, 3} &&
      options.size.empty()) {
    return pixels;
  }
  return ImagePreparer(format_of(input, options), options).prepare(pixels);
}

}  // namespace stagewise::io
