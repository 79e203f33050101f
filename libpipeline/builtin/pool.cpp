#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/base/error.hpp"
#include "libpipeline/builtin/builtin.hpp"

namespace stagewise::builtin {
namespace {

/// The places of a row's tokens that count.
std::vector<std::size_t> unmasked_places(std::span<const std::int64_t> mask, std::int64_t row) {
  std::vector<std::size_t> places;
  for (std::size_t place = 0; place < mask.size(); ++place) {
    if (mask[place] == 1) {
      places.push_back(place);
    } else if (mask[place] != 0) {
      fail("the mask holds {}, but must hold only 0 and 1", mask[place]);
    }
  }
  if (places.empty()) {
    fail("row {} of the mask has no token", row);
  }
  return places;
}

/// One vector from those at the places. `states` has a vector of that width for each token.
std::vector<double> pooled(std::span<const float> states, std::size_t width,
                           std::span<const std::size_t> places, const std::string& mode) {
  if (mode == "first" || mode == "last") {
    places = mode == "first" ? places.first(1) : places.last(1);
  }
  const bool takes_max = mode == "max";
  std::vector<double> result(width, takes_max ? -HUGE_VAL : 0);
  for (const std::size_t place : places) {
    for (std::size_t column = 0; column < width; ++column) {
      const double value = states[place * width + column];
      if (!takes_max) {
        result[column] += value / static_cast<double>(places.size());
      } else if (value > result[column] || std::isnan(value)) {
        result[column] = value;
      }
    }
  }
  return result;
}

/// What to divide by for a length of 1. As in PyTorch, a vector of zeros stays so.
double norm_of(const std::vector<double>& vector) {
  return std::max(std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0)),
                  1e-12);
}

}  // namespace

Module pool(SettingsReader& settings) {
  const auto function = [mode = settings.choice("mode", {"mean", "first", "last", "max"}),
                         normalizes = settings.flag("normalize")](const Tensors& inputs) {
    const Tensor& states = inputs.at("hidden_state");
    const Tensor& mask = inputs.at("attention_mask");
    const std::int64_t rows = states.shape()[0];
    const std::int64_t length = states.shape()[1];
    const std::int64_t width = states.shape()[2];
    if (mask.shape() != Shape{rows, length}) {
      fail("the mask is for {} rows of {} tokens, but the hidden state for {} of {}",
           mask.shape()[0], mask.shape()[1], rows, length);
    }
    Tensor embeddings(ElementType::Float32, {rows, width});
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::vector<double> vector = pooled(
          states.values<float>().subspan(row * length * width), width,
          unmasked_places(mask.values<std::int64_t>().subspan(row * length, length), row), mode);
      const double norm = normalizes ? norm_of(vector) : 1;
      std::ranges::transform(vector, embeddings.values<float>().begin() + row * width,
                             [&](double value) { return static_cast<float>(value / norm); });
    }
    return Tensors{{"embedding", embeddings}};
  };
  return Module::function(
      {{"hidden_state", ElementType::Float32, Shape{free_size, free_size, free_size}},
       tokens_port("attention_mask")},
      {{"embedding", ElementType::Float32, Shape{free_size, free_size}}}, function,
      any_concurrency());
}

}  // namespace stagewise::builtin
