#include "libpipeline/io/audio.hpp"

#include <samplerate.h>
#include <sndfile.h>

#include <mutex>
#include <numeric>

#include "graph/base/error.hpp"
#include "graph/tensor/shape.hpp"
#include "graph/tensor/strided.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/io/byte_stream.hpp"

namespace stagewise::io {
namespace {

using SoundFile = std::unique_ptr<SNDFILE, decltype(&sf_close)>;

/// libsndfile would give what there is of a file that was cut short.
void require_whole_sound(Bytes bytes) {
  // A program that writes to a pipe cannot go back, and so states a size of about 2 or 4 GiB.
  constexpr std::uint64_t unknown_size = 0x7fff'0000;
  const bool is_long = as_text(bytes).starts_with("RF64");
  std::uint64_t stated = 0;
  ByteStream{bytes, is_long ? 20 : 4}.read(&stated, is_long ? 8 : 4);
  if (stated > bytes.size() && (is_long || stated < unknown_size)) {
    fail("cannot decode the WAV file: it is truncated, with {} of {} bytes", bytes.size(),
         stated + 8);
  }
}

SoundFile open_sound(ByteStream& stream, SF_INFO& info) {
  SF_VIRTUAL_IO callbacks{
      .get_filelen = [](void* in) { return std::ssize(ByteStream::of(in).bytes); },
      .seek = [](sf_count_t offset, int whence,
                 void* in) { return ByteStream::of(in).seek(offset, whence); },
      .read = [](void* target, sf_count_t size,
                 void* in) { return ByteStream::of(in).read(target, size); },
      .tell = [](void* in) { return ByteStream::of(in).position; }};
  static std::mutex mutex;  // libsndfile keeps the error of an opening in a global.
  const std::lock_guard lock(mutex);
  SoundFile file(sf_open_virtual(&callbacks, SFM_READ, &info, &stream), sf_close);
  if (!file) {
    fail("cannot decode the WAV file: {}", sf_strerror(nullptr));
  }
  return file;
}

void check_sample_count(std::int64_t length, std::int64_t channels) {
  if (length > most_audio_samples / channels) {
    fail("the sound has {} samples in each of {} channels, and the limit is {} million in all",
         length, channels, most_audio_samples / 1'000'000);
  }
}

Tensor averaged_channels(const Tensor& sound) {
  const std::int64_t channels = sound.shape()[1];
  Tensor mono = allocate_tensor(ElementType::Float32, {sound.shape()[0], 1});
  const float* next = sound.values<float>().data();
  for (float& sample : mono.values<float>()) {
    sample = std::accumulate(next, next + channels, 0.0F) / static_cast<float>(channels);
    next += channels;
  }
  return mono;
}

/// The converter may stop a sample short of `length`, which then stays 0.
Tensor resampled_sound(const Tensor& sound, double ratio, std::int64_t length) {
  const std::int64_t channels = sound.shape()[1];
  Tensor result(ElementType::Float32, {length, channels});
  SRC_DATA task{.data_in = sound.values<float>().data(),
                .data_out = result.values<float>().data(),
                .input_frames = sound.shape()[0],
                .output_frames = length,
                .src_ratio = ratio};
  if (const int error = src_simple(&task, SRC_SINC_MEDIUM_QUALITY, static_cast<int>(channels))) {
    fail("cannot resample the sound: {}", src_strerror(error));
  }
  return result;
}

}  // namespace

bool is_audio(Bytes bytes) {
  const std::string_view text = as_text(bytes);
  return (text.starts_with("RIFF") || text.starts_with("RF64")) && text.size() >= 12 &&
         text.substr(8, 4) == "WAVE";
}

Tensor decode_audio(Bytes bytes, const AudioFormat& format) {
  require_whole_sound(bytes);
  ByteStream stream{bytes};
  SF_INFO info{};
  const SoundFile file = open_sound(stream, info);
  if (format.sample_rate == 0) {
    fail("it is sound at {} Hz; say with --sample-rate which rate the model takes",
         info.samplerate);
  }
  if (format.channels != 1 && format.channels != info.channels) {
    fail("{} channels are wanted, but the sound has {}", format.channels, info.channels);
  }
  if (info.frames <= 0) {
    fail("the sound has no samples");
  }
  check_sample_count(info.frames, info.channels);
  const std::int64_t length =
      (info.frames * format.sample_rate + info.samplerate - 1) / info.samplerate;
  check_sample_count(length, format.channels);

  Tensor sound = allocate_tensor(ElementType::Float32, {info.frames, info.channels});
  if (sf_readf_float(file.get(), sound.values<float>().data(), info.frames) != info.frames) {
    fail("cannot decode the WAV file: it is truncated or damaged");
  }
  if (info.channels != format.channels) {
    sound = averaged_channels(sound);
  }
  const double ratio = static_cast<double>(format.sample_rate) / info.samplerate;
  return info.samplerate == format.sample_rate ? sound : resampled_sound(sound, ratio, length);
}

Tensor with_channels_first(const Tensor& sound) {
  const std::int64_t channels = sound.shape()[1];
  Tensor result = allocate_tensor(ElementType::Float32, {channels, sound.shape()[0]});
  gather_strided(sound, 0, Strides{1, channels}, result);
  return result;
}

Tensor decode_audio_for(Bytes bytes, const TensorInfo& input, int sample_rate) {
  Shape shape = input.shape.value_or(Shape{1, free_size});
  const std::string port =
      fmt::format("input {} is {}", quote(input.name), describe(input.type, input.shape));
  const std::size_t rank = shape.size();
  if (kind_of(input.type) != NumberKind::Floating || input.is_sequence || rank < 1 || rank > 3 ||
      (rank == 3 && !merge_sizes(shape[0], 1))) {
    fail("{}, which takes no sound: that needs floats, with axes for the samples and the channels",
         port);
  }
  const bool has_channels_last = rank > 1 && (shape.back() == 1 || shape.back() == 2);
  const std::size_t time = rank - (has_channels_last ? 2 : 1);
  const std::int64_t length = shape[time];
  std::ranges::replace(shape, free_size, 1);
  const std::int64_t channels = rank == 1 ? 1 : shape[rank - (has_channels_last ? 1 : 2)];
  const Tensor sound = decode_audio(bytes, {sample_rate, channels});
  shape[time] = sound.shape()[0];
  if (!merge_sizes(length, shape[time])) {
    fail("the sound has {} samples at {} Hz, but {}", shape[time], sample_rate, port);
  }
  return reshaped(has_channels_last ? sound : with_channels_first(sound), shape);
}

}  // namespace stagewise::io
