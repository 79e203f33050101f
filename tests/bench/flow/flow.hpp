#pragma once

#include <fmt/core.h>

#include <stagewise/stagewise.hpp>

#include "tests/support/chain.hpp"

/// What flow control costs, and whether it holds. Each measurement prints rows of one table.
namespace stagewise::bench {

using test::chain;
using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

inline void print_row(std::string_view measure, std::string_view result) {
  fmt::print("| {} | {} |\n", measure, result);
  std::fflush(stdout);
}

/// Of float32 tensors of any shape.
inline Module function_of(const std::function<Tensor(const Tensor&)>& function,
                          const FunctionOptions& options = {}) {
  return Module::function(
      {{"x", ElementType::Float32}}, {{"y", ElementType::Float32}},
      [function](const Tensors& inputs) {
        return Tensors{{"y", function(inputs.at("x"))}};
      },
      options);
}

void measure_hops();
void measure_idling();
void measure_growth();
void measure_byte_bounds();
void measure_profiling(const std::filesystem::path& file);
void measure_chained_models(const std::vector<std::filesystem::path>& files);

}  // namespace stagewise::bench
