// A checkpoint's config.json and its .safetensors files. What is accepted must be safe to use.

#include <cmath>

#include "graph/tensor/shape.hpp"
#include "libpipeline/checkpoint/config.hpp"
#include "libpipeline/checkpoint/safetensors.hpp"
#include "tests/fuzz/target.hpp"

void stagewise::fuzz::try_input(std::string_view input) {
  // JSON has no null bytes, and the length at the start of a safetensors file has several.
  if (input.find('\0') != std::string_view::npos) {
    for (const auto& [name, tensor] : checkpoint::decode_safetensors(test::bytes_of(input))) {
      std::vector<float> values(element_count(tensor.shape));
      tensor.read(0, values);
    }
    return;
  }
  const checkpoint::Rope rope = checkpoint::parse_config(input, 0).rope;
  for (const double frequency : rope.frequencies) {
    if (!std::isfinite(frequency) || !std::isfinite(static_cast<float>(rope.amplitude))) {
      report("rope would not give finite numbers");
    }
  }
}
