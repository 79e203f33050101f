#include "libpipeline/checkpoint/rope.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/base/error.hpp"

namespace stagewise::checkpoint {
namespace {

/// Transformers 5 keeps these in "rope_parameters". Earlier ones have the scaling in
/// "rope_scaling", and the rest at the top of the file.
struct RopeSettings {
  explicit RopeSettings(const Fields& whole)
      : config(whole),
        scaling(whole.object(whole.object("rope_scaling").keys().empty() ? "rope_parameters"
                                                                         : "rope_scaling")),
        is_phi3(whole.text("model_type") == "phi3"),
        type(scaling.text("rope_type", scaling.text("type", "default"))),
        base(anywhere("rope_theta", 10'000)),
        stated_limit(whole.count("max_position_embeddings")) {
    if (is_phi3 && (type == "su" || type == "yarn")) {
      type = "longrope";  // The first releases of Phi-3 had these names for it.
    }
    for (const char* const key : {"full_attention", "sliding_attention", "mrope_section", "alpha",
                                  "short_mscale", "long_mscale"}) {
      if (scaling.has(key)) {
        fail("the rope parameter {} is not supported", quote(key));
      }
    }
    if (base <= 1) {
      fail("\"rope_theta\" must be above 1, but is {}", base);
    }
  }

  double anywhere(const std::string& key, double fallback) const {
    return scaling.positive(
        key, config.positive(key, config.object("rope_parameters").positive(key, fallback)));
  }

  /// The context that the model had before it was stretched.
  double trained_context() const {
    const std::string key = "original_max_position_embeddings";
    return static_cast<double>(
        config.count(key, scaling.count(key, is_phi3 ? 4096 : stated_limit), 2));
  }

  /// How many times longer the context has become.
  double stretch() const {
    return scaling.positive("factor", static_cast<double>(stated_limit) / trained_context());
  }

  /// Qwen's makers have users add YaRN to a configuration, and leave the stated limit as it is.
  std::int64_t limit() const {
    const double stretched = type == "yarn" ? trained_context() * stretch() : 0;
    return std::max(stated_limit,
                    static_cast<std::int64_t>(std::min<double>(stretched, Fields::largest_count)));
  }

  Fields config;
  Fields scaling;
  bool is_phi3;
  std::string type;
  double base;
  std::int64_t stated_limit;
};

std::vector<double> plain_frequencies(const RopeSettings& settings, std::int64_t head_size) {
  const double share = settings.anywhere("partial_rotary_factor", 1);
  if (share > 1 || (share < 1 && !settings.is_phi3)) {
    fail("\"partial_rotary_factor\" is {}, but must be 1, or less for Phi-3", share);
  }
  const auto rotated = static_cast<std::int64_t>(static_cast<double>(head_size) * share);
  if (rotated == 0 || rotated % 2 != 0) {
    fail("rope turns pairs of numbers, but is given {} of each head", rotated);
  }
  std::vector<double> frequencies;
  for (std::int64_t at = 0; at < rotated; at += 2) {
    frequencies.push_back(
        std::pow(settings.base, -static_cast<double>(at) / static_cast<double>(rotated)));
  }
  return frequencies;
}

/// Slows the pairs that turn only a few times within the trained context.
void scale_as_llama3(const RopeSettings& settings, Rope& rope) {
  const double factor = settings.scaling.positive("factor");
  const double few = settings.scaling.positive("low_freq_factor");
  const double many = settings.scaling.positive("high_freq_factor");
  if (many < few) {
    fail("\"high_freq_factor\" must not be below \"low_freq_factor\"");
  }
  for (double& frequency : rope.frequencies) {
    const double turns = settings.trained_context() * frequency / (2 * std::numbers::pi);
    if (turns <= few) {
      frequency /= factor;
    } else if (turns < many) {
      frequency = std::lerp(frequency / factor, frequency, (turns - few) / (many - few));
    }
  }
}

/// Likewise, but the blend is linear in the pair's number, and attention is made sharper.
void scale_as_yarn(const RopeSettings& settings, Rope& rope) {
  const Fields& scaling = settings.scaling;
  const double factor = settings.stretch();
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    return pairs * std::log(settings.trained_context() / (2 * std::numbers::pi * turns)) /
           std::log(settings.base);
  };
  double first = pair_that_turns(scaling.positive("beta_fast", 32));
  double last = pair_that_turns(scaling.positive("beta_slow", 1));
  if (scaling.flag("truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  const double width = first == last ? 0.001 : last - first;
  for (std::size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    const double slowed = std::clamp((static_cast<double>(pair) - first) / width, 0.0, 1.0);
    rope.frequencies[pair] *= std::lerp(1.0, 1 / factor, slowed);
  }
  const auto gain = [&](double weight) {
    return 1 + weight * std::log(std::max(factor, 1.0)) / 10;
  };
  const double usual =
      scaling.has("mscale") && scaling.has("mscale_all_dim")
          ? gain(scaling.positive("mscale")) / gain(scaling.positive("mscale_all_dim"))
          : gain(1);
  rope.amplitude = scaling.positive("attention_factor", usual);
  if (rope.amplitude > std::numeric_limits<float>::max()) {
    fail("\"mscale\" is too large");
  }
}

/// Each pair has two factors of its own: for the trained context, and for longer ones.
void scale_as_longrope(const RopeSettings& settings, Rope& rope) {
  const double trained = settings.trained_context();
  const std::string key =
      static_cast<double>(rope.context) > trained ? "long_factor" : "short_factor";
  const std::vector<double> factors = settings.scaling.positives(key);
  if (factors.size() != rope.frequencies.size()) {
    fail("{} has {} numbers, but rope turns {} pairs", quote(key), factors.size(),
         rope.frequencies.size());
  }
  std::ranges::transform(rope.frequencies, factors, rope.frequencies.begin(), std::divides());
  const double usual =
      std::sqrt(1 + std::log(std::max(settings.stretch(), 1.0)) / std::log(std::max(trained, 2.0)));
  rope.amplitude = settings.scaling.positive("attention_factor", usual);
}

}  // namespace

Rope read_rope(const Fields& config, std::int64_t head_size, std::int64_t context) {
  const RopeSettings settings(config);
  if (context < 0) {
    fail("a context of {} tokens is asked for, but it cannot be negative", context);
  }
  if (context > settings.limit()) {
    fail("a context of {} tokens is asked for, but the model's limit is {}", context,
         settings.limit());
  }
  Rope rope{.frequencies = plain_frequencies(settings, head_size),
            .context = context > 0 ? context : settings.limit()};
  // Dynamic scaling changes nothing until a sequence passes the stated limit, which none may.
  if (settings.type == "default" || settings.type == "dynamic") {
    return rope;
  }
  if (settings.type == "linear") {
    for (double& frequency : rope.frequencies) {
      frequency /= settings.scaling.positive("factor");
    }
  } else if (settings.type == "llama3") {
    scale_as_llama3(settings, rope);
  } else if (settings.type == "yarn") {
    scale_as_yarn(settings, rope);
  } else if (settings.type == "longrope") {
    scale_as_longrope(settings, rope);
  } else {
    fail(
        "the rope type {} is not supported; default, linear, dynamic, llama3, yarn and longrope "
        "are",
        quote(settings.type));
  }
  return rope;
}

}  // namespace stagewise::checkpoint
