#pragma once

#include <fmt/core.h>

#include <stagewise/stagewise.hpp>

/// What flow control costs, and whether it holds. Each measurement prints rows of one table.
namespace stagewise::bench {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

inline void print_row(std::string_view measure, std::string_view result) {
  fmt::print("| {} | {} |\n", measure, result);
  std::fflush(stdout);
}

/// Modules in a row, each with one input and one output, from "x" to "y".
Builder chain(const std::vector<Module>& modules);

/// Of float32 tensors of any shape.
Module function_of(const std::function<Tensor(const Tensor&)>& function,
                   const FunctionOptions& options = {});

void measure_hops();
void measure_idling();
void measure_growth();
void measure_byte_bounds();
void measure_profiling(const std::filesystem::path& file);
void measure_chained_models(const std::vector<std::filesystem::path>& files);

}  // namespace stagewise::bench
