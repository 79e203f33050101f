#include <algorithm>
#include <cmath>

#include "graph/base/error.hpp"
#include "graph/tensor/strided.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/builtin/builtin.hpp"
#include "libpipeline/io/image.hpp"
#include "libpipeline/io/preprocess.hpp"

namespace stagewise::builtin {
namespace {

const Tensor& picture_in(const Tensors& inputs) {
  const Tensor& image = inputs.at("image");
  if (image.size() == 0) {
    fail("the image has no pixels");
  }
  return image;
}

io::ImageOptions read_image_options(SettingsReader& settings) {
  const std::string fit = settings.choice("fit", {"crop", "stretch", "letterbox"});
  io::ImageOptions options;
  options.fit = fit == "crop"      ? io::Fit::Crop
                : fit == "stretch" ? io::Fit::Stretch
                                   : io::Fit::Letterbox;
  options.crop_share = read_between(settings, "crop_share", options.crop_share, 0.01, 1);
  options.border =
      static_cast<std::uint8_t>(read_between(settings, "border", options.border, 0, 255));
  options.scale = settings.number("scale", options.scale);
  options.mean = settings.numbers("mean");
  options.deviation = settings.numbers("std");
  if (options.scale <= 0 ||
      std::ranges::any_of(options.deviation, [](double value) { return value <= 0; })) {
    fail(R"(settings "scale" and "std" must be above 0)");
  }
  return options;
}

/// The pixels that a box touches along one side: at least one, so that every box gives an item.
std::pair<std::int64_t, std::int64_t> pixel_span(float from, float to, std::int64_t extent) {
  if (std::isnan(from) || std::isnan(to)) {
    fail("a box holds NaN");
  }
  const auto first = std::clamp(convert_number<std::int64_t>(std::floor(from)), {}, extent - 1);
  return {first,
          std::clamp(convert_number<std::int64_t>(std::ceil(to)), first + 1, extent) - first};
}

std::vector<Tensors> crop_all(const Tensors& inputs) {
  const Tensor& image = picture_in(inputs);
  const std::span<const float> boxes = inputs.at("boxes").values<float>();
  const Strides strides = row_major_strides(image.shape());
  std::vector<Tensors> items;
  for (std::int64_t index = 0; index < std::ssize(boxes) / 4; ++index) {
    const std::span<const float> box = boxes.subspan(4 * index, 4);
    const auto [left, width] = pixel_span(box[0], box[2], image.shape()[1]);
    const auto [top, height] = pixel_span(box[1], box[3], image.shape()[0]);
    Tensor part = allocate_tensor(ElementType::UInt8, {height, width, 3});
    gather_strided(image, top * strides[0] + left * strides[1], strides, part);
    items.push_back({{"image", part},
                     {"box", Tensor::of<float>({4}, {box.begin(), box.end()})},
                     {"index", Tensor::of<std::int64_t>({}, {index})}});
  }
  return items;
}

}  // namespace

Module decode_image(SettingsReader& /*settings*/) {
  const auto decode = [](const Tensors& inputs) {
    return Tensors{{"image", io::decode_image(inputs.at("file").bytes())}};
  };
  return Module::function({{"file", ElementType::UInt8, Shape{free_size}}}, {image_port()}, decode,
                          any_concurrency());
}

Module prepare_image(SettingsReader& settings) {
  Shape size = read_size(settings);
  size = size.empty() ? Shape{224, 224} : size;
  io::ImageOptions options = read_image_options(settings);
  const std::string channels = settings.choice("channels", {"rgb", "bgr", "grey"});
  options.bgr = channels == "bgr";
  const std::string layout = settings.choice("layout", {"nchw", "nhwc", "chw", "hwc"});
  const std::string type = settings.choice("type", {"float32", "float16", "uint8"});
  const io::ImageFormat format{.type = type == "float32"   ? ElementType::Float32
                                       : type == "float16" ? ElementType::Float16
                                                           : ElementType::UInt8,
                               .channels = channels == "grey" ? 1 : 3,
                               .height = size[0],
                               .width = size[1],
                               .channels_first = layout.ends_with("chw"),
                               .has_batch = layout.starts_with('n')};

  const auto prepare = [preparer = io::ImagePreparer(format, options)](const Tensors& inputs) {
    const Tensor& image = picture_in(inputs);
    const auto [rows, columns] = preparer.placement(image.shape());
    const Tensor mapping = Tensor::of<double>(
        {6}, {columns.factor(), rows.factor(), static_cast<double>(columns.offset),
              static_cast<double>(rows.offset), static_cast<double>(columns.original),
              static_cast<double>(rows.original)});
    return Tensors{{"tensor", preparer.prepare(image)},
                   {"mapping", converted(mapping, ElementType::Float32)}};
  };
  return Module::function({image_port()}, {{"tensor", format.type, format.shape()}, mapping_port()},
                          prepare, any_concurrency());
}

Module crop(SettingsReader& /*settings*/) {
  return Module::fan_out({image_port(), boxes_port()},
                         {image_port(),
                          {"box", ElementType::Float32, Shape{4}},
                          {"index", ElementType::Int64, Shape()}},
                         crop_all, any_concurrency());
}

}  // namespace stagewise::builtin
