#pragma once

#include <stagewise/pipeline.hpp>

namespace stagewise::io {

/// How a picture becomes a model's input. The defaults are ImageNet's.
struct ImageOptions {
  /// Squeeze the whole picture into the input, in place of cutting out its centre.
  bool stretch = false;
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

/// Resizes and normalises RGB `pixels` for `input`, which has its 1 or 3 channels first or last. A
/// picture that has the input's size already is not resized, and a uint8 input is not normalised.
Tensor preprocess(const Tensor& pixels, const TensorInfo& input, const ImageOptions& options);

}  // namespace stagewise::io
