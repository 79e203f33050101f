#include "libpipeline/checkpoint/conversion.hpp"

#include <xxhash.h>

#include <algorithm>
#include <array>

#include "libpipeline/checkpoint/cache.hpp"
#include "libpipeline/checkpoint/decoder_graph.hpp"
#include "libpipeline/io/text_file.hpp"

namespace stagewise::checkpoint {
namespace {

namespace fs = std::filesystem;

/// Raise it with any change to what a conversion writes, so that no cache gives the old result.
constexpr int format_version = 2;

/// Changes when one of the files does. Their contents would take too long to read at each load.
std::string identity_of(const std::vector<fs::path>& files) {
  std::string identity;
  for (const fs::path& file : files) {
    with_context(naming(file), [&] {
      identity += fmt::format("{} {} {}\n", quote(canonical(file).string()), file_size(file),
                              last_write_time(file).time_since_epoch().count());
    });
  }
  return identity;
}

std::string entry_name(const std::string& config, const std::string& identity, Weights format,
                       std::int64_t context) {
  // Caches know the formats by numbers from -1.
  const std::string key = fmt::format("{} {} {}\n{}{}", format_version,
                                      static_cast<int>(format) - 1, context, identity, config);
  const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace

bool is_checkpoint(const fs::path& folder) {
  std::error_code ignored;
  return is_regular_file(folder / "config.json", ignored) &&
         std::ranges::any_of(fs::directory_iterator(folder, ignored), [](const auto& entry) {
           return entry.path().extension() == ".safetensors";
         });
}

Converted convert(const fs::path& folder, const Conversion& conversion, const fs::path& cache) {
  const fs::path config_file = folder / "config.json";
  const std::string text =
      with_context(naming(config_file), [&] { return io::read_text(config_file); });
  const Config config =
      with_context(naming(config_file), [&] { return parse_config(text, conversion.context); });
  const Safetensors stored(folder);
  const std::string identity = identity_of(stored.files);
  const auto fill = [&](const fs::path& target) {
    write_decoder(config, find_weights(config, stored.tensors), conversion.weights, target);
    if (identity_of(stored.files) != identity) {
      fail("its weights changed while they were being converted");
    }
  };
  const std::string name = entry_name(text, identity, conversion.weights, config.rope.context);
  const fs::path entry = with_context(naming(folder), [&] {
    return find_or_fill(cache, name, std::array{model_file_name, weights_file_name}, fill);
  });
  return {entry / model_file_name, config.rope.context};
}

}  // namespace stagewise::checkpoint
