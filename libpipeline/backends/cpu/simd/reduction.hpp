#pragma once

#include <cstdint>
#include <span>

/// Vector routines that look at a whole line of floats.
namespace stagewise::cpu {

/// `Max` and `Min` give NaN if any element is.
enum class Fold : std::uint8_t { Sum, Max, Min };

/// Runs of floats that are `stride` apart, in an input and in an output, which may be the same.
struct Lines {
  const float* input;
  float* output;
  std::int64_t count;
  std::int64_t stride;
  std::int64_t length;
};

/// A line that starts so many floats on, and how much it counts.
struct WeightedLine {
  std::int64_t offset;
  float weight;
};

struct ReductionRoutines {
  /// All `count` floats as one.
  float (*fold_line)(Fold fold, const float* line, std::int64_t count);
  /// `output[i]` is `scale` times the fold of `line[i]` over `lines`.
  void (*fold_across)(Fold fold, std::span<const float* const> lines, std::int64_t count,
                      float scale, float* output);
  /// The weighted sum of `count` floats of each line.
  void (*blend_lines)(const float* input, std::span<const WeightedLine> lines, std::int64_t count,
                      float* output);
  void (*softmax)(const Lines& lines, bool logarithm);
  /// A softmax but for its division: each line's sum goes to `sums` instead.
  void (*powers)(const Lines& lines, float* sums);
  /// Unless it `centres` the line, it divides by the root of its mean square.
  void (*layer_norm)(const float* line, const float* scale, const float* shift, float epsilon,
                     bool centres, float* output, std::int64_t count);
  /// The output has a float for each line: `scale` times its dot product with `other`.
  void (*dot_lines)(const float* other, const Lines& lines, float scale);
  /// The output is one line: the sum of each times its weight.
  void (*weigh_lines)(const float* weights, const Lines& lines);
  /// The output is two lines: the sums of each line less `centres`, and of the squares of that.
  void (*sum_deviations)(const float* centres, const Lines& lines);
};

ReductionRoutines reduction_routines();

}  // namespace stagewise::cpu
