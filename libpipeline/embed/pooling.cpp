#include "libpipeline/embed/pooling.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/base/error.hpp"
#include "graph/tensor/tensor.hpp"

namespace stagewise::embed {
namespace {

struct PoolingName {
  Pooling pooling;
  std::string_view mode;
  /// What follows "pooling_mode_" in the old form, which joins the poolings in this order.
  std::string_view flag;
};

constexpr std::array<PoolingName, 6> pooling_names{{
    {Pooling::First, "cls", "cls_token"},
    {Pooling::Max, "max", "max_tokens"},
    {Pooling::Mean, "mean", "mean_tokens"},
    {Pooling::SumOverRoot, "mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
    {Pooling::WeightedMean, "weightedmean", "weightedmean_tokens"},
    {Pooling::Last, "lasttoken", "lasttoken"},
}};

Pooling pooling_called(const std::string& mode) {
  const auto* const found = std::ranges::find(pooling_names, mode, &PoolingName::mode);
  if (found == pooling_names.end()) {
    fail("the pooling mode {} is not supported", quote(mode));
  }
  return found->pooling;
}

/// Pools the tokens from `first` up to `end` into `result`, which is as wide as a state, and zero.
void pool(Pooling pooling, std::span<const float> states, std::int64_t first, std::int64_t end,
          std::span<float> result) {
  const auto state_of = [&](std::int64_t token) {
    return states.subspan(token * result.size(), result.size());
  };
  if (pooling == Pooling::First || pooling == Pooling::Last) {
    std::ranges::copy(state_of(pooling == Pooling::First ? first : end - 1), result.begin());
    return;
  }
  if (pooling == Pooling::Max) {
    std::ranges::fill(result, -HUGE_VALF);
    for (std::int64_t token = first; token < end; ++token) {
      std::ranges::transform(state_of(token), result, result.begin(), [](float value, float most) {
        return value > most || std::isnan(value) ? value : most;
      });
    }
    return;
  }
  float total = 0;
  for (std::int64_t token = first; token < end; ++token) {
    const float weight = pooling == Pooling::WeightedMean ? static_cast<float>(token + 1) : 1;
    std::ranges::transform(state_of(token), result, result.begin(),
                           [weight](float value, float sum) { return sum + weight * value; });
    total += weight;
  }
  const float divisor = pooling == Pooling::SumOverRoot ? std::sqrt(total) : total;
  std::ranges::transform(result, result.begin(), [divisor](float sum) { return sum / divisor; });
}

}  // namespace

std::vector<Pooling> read_poolings(const checkpoint::Fields& config) {
  if (const std::string key = "pooling_mode"; config.has(key)) {
    const auto modes = config.is_list(key) ? config.texts(key) : std::vector{config.text(key)};
    if (modes.empty()) {
      fail("{} is an empty list", quote(key));
    }
    return mapped(modes, pooling_called);
  }
  constexpr std::string_view prefix = "pooling_mode_";
  for (const std::string& key : config.keys()) {
    if (key.starts_with(prefix) && config.flag(key, false) &&
        std::ranges::count(pooling_names, key.substr(prefix.size()), &PoolingName::flag) == 0) {
      fail("{} is not supported", quote(key));
    }
  }
  std::vector<Pooling> poolings;
  for (const PoolingName& name : pooling_names) {
    if (config.flag(fmt::format("{}{}", prefix, name.flag), false)) {
      poolings.push_back(name.pooling);
    }
  }
  return poolings.empty() ? std::vector{Pooling::Mean} : poolings;
}

Module pooling_module(std::vector<Pooling> poolings, ElementType type) {
  const auto function = [poolings = std::move(poolings)](const Tensors& inputs) {
    const Tensor states = converted(inputs.at("states"), ElementType::Float32);
    const std::span<const std::int64_t> span = inputs.at("span").values<std::int64_t>();
    const Shape& shape = states.shape();
    if (shape[0] != 1 || span[0] < 0 || span[0] >= span[1] || span[1] > shape[1]) {
      fail("the model gave {} rows of {} states for one text of {} tokens", shape[0], shape[1],
           span[1]);
    }
    const std::int64_t width = shape[2];
    Tensor pooled(ElementType::Float32, {1, width * std::ssize(poolings)});
    for (std::int64_t start = 0; const Pooling pooling : poolings) {
      pool(pooling, states.values<float>(), span[0], span[1],
           pooled.values<float>().subspan(start, width));
      start += width;
    }
    return Tensors{{"pooled", pooled}};
  };
  // On a compute thread it would wait for other requests' runs of the model, which take hundreds
  // of times as long as this.
  return Module::function({{"states", type, Shape{free_size, free_size, free_size}},
                           {"span", ElementType::Int64, Shape{2}}},
                          {{"pooled", ElementType::Float32, Shape{1, free_size}}}, function,
                          {.concurrency = 0, .runs_on = RunsOn::Handler});
}

}  // namespace stagewise::embed
