#include "libpipeline/io/audio.hpp"

#include "graph/base/error.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/builtin/builtin.hpp"

namespace stagewise::builtin {

Module decode_audio(SettingsReader& settings) {
  constexpr int most_channels = 64;
  const std::int64_t rate = settings.integer("sample_rate");
  if (rate < 1 || rate > io::highest_sample_rate) {
    fail(R"(setting "sample_rate" is {}, but must be from 1 to {})", rate, io::highest_sample_rate);
  }
  const std::int64_t channels = settings.integer("channels", 1);
  const std::string layout = settings.choice("layout", {"ct", "nct", "tc", "ntc", "t"});
  if (channels < 1 || channels > (layout == "t" ? 1 : most_channels)) {
    fail(R"(setting "channels" is {}, but must be from 1 to {}, and 1 in the layout "t")", channels,
         most_channels);
  }
  const auto shape_for = [=](std::int64_t length) {
    Shape shape;
    for (const char axis : layout) {
      shape.push_back(axis == 't' ? length : axis == 'c' ? channels : 1);
    }
    return shape;
  };

  const auto decode = [=](const Tensors& inputs) {
    const io::Bytes file = inputs.at("file").bytes();
    if (!io::is_audio(file)) {
      fail("it is not a WAV file");
    }
    const Tensor sound = io::decode_audio(file, {static_cast<int>(rate), channels});
    const Tensor ordered = layout.ends_with("ct") ? io::with_channels_first(sound) : sound;
    return Tensors{{"samples", reshaped(ordered, shape_for(sound.shape()[0]))}};
  };
  return Module::function({{"file", ElementType::UInt8, Shape{free_size}}},
                          {{"samples", ElementType::Float32, shape_for(free_size)}}, decode,
                          any_concurrency());
}

}  // namespace stagewise::builtin
