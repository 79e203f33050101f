#pragma once

#include <array>

#include <stagewise/plan_info.hpp>

#include "libpipeline/io/resize.hpp"

/// Turning a picture into the tensor that a model takes.
namespace stagewise::io {

enum class Fit : std::uint8_t {
  /// Cut out the centre.
  Crop,
  /// Squeeze in the whole picture.
  Stretch,
  /// Keep the whole picture and its proportions, centred between two borders.
  Letterbox,
};

/// How a picture becomes a model's input. The defaults are ImageNet's.
struct ImageOptions {
  Fit fit = Fit::Crop;
  /// The grey level of a letterbox's borders.
  std::uint8_t border = 114;
  /// How much of the picture the centre takes along the tighter side: 224 of 256.
  double crop_share = 0.875;
  /// Height and width, for a model that leaves them free; 224 x 224 if empty.
  Shape size;
  /// The input is `(pixel / scale - mean) / deviation`, with one number for all channels or one for
  /// each, in the model's order of channels. If empty, ImageNet's.
  double scale = 255;
  std::vector<double> mean;
  std::vector<double> deviation;
  bool bgr = false;
};

/// What a model wants of a picture.
struct ImageFormat {
  Shape shape() const;

  ElementType type;
  /// 1 or 3.
  std::int64_t channels;
  std::int64_t height;
  std::int64_t width;
  bool channels_first;
  bool has_batch;
};

/// Resizes and normalises RGB pictures. One that has the format's size already is not resized, and
/// uint8 is not normalised.
class ImagePreparer {
 public:
  ImagePreparer(const ImageFormat& format, const ImageOptions& options);

  /// The rows and the columns of a picture of that shape.
  std::array<Side, 2> placement(const Shape& picture) const;
  Tensor prepare(const Tensor& pixels) const;

 private:
  Tensor resized(const Tensor& pixels) const;

  ImageFormat format_;
  ImageOptions options_;
  /// For each channel, what each grey level becomes.
  std::vector<std::array<float, 256>> levels_;
};

/// Whether `preprocess` can work for it.
bool takes_images(const TensorInfo& input);

/// Prepares RGB `pixels` for `input`, which has its 1 or 3 channels first or last. An input of
/// uint8 [?, ?, 3] takes pictures as they are, unless `options` gives a size.
Tensor preprocess(const Tensor& pixels, const TensorInfo& input, const ImageOptions& options);

}  // namespace stagewise::io
