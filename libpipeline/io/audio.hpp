#pragma once

#include <stagewise/plan_info.hpp>

#include "libpipeline/io/bytes.hpp"

/// Reading sound, for the command line and the built-in `decode_audio`.
namespace stagewise::io {

/// Of all channels together, before and after resampling.
inline constexpr std::int64_t most_audio_samples = 250'000'000;
inline constexpr int highest_sample_rate = 768'000;

/// What a model wants of a sound.
struct AudioFormat {
  /// 0 if the user has not said, which is an error once there is a sound to read.
  int sample_rate = 0;
  /// For 1, a file's channels are averaged. Any other number must be the file's own.
  std::int64_t channels = 1;
};

/// Whether the bytes start as a WAV file does.
bool is_audio(Bytes bytes);

/// A WAV file as float32 [samples, channels], in which full scale is from -1 to 1.
Tensor decode_audio(Bytes bytes, const AudioFormat& format);

/// Such a tensor as [channels, samples].
Tensor with_channels_first(const Tensor& sound);

/// A WAV file in the shape of `input`. The samples go along its last axis and the channels along
/// the one before, or the other way round if the last has a size of 1 or 2.
Tensor decode_audio_for(Bytes bytes, const TensorInfo& input, int sample_rate);

}  // namespace stagewise::io
