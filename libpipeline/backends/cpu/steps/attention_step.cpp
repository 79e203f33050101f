#include "libpipeline/backends/cpu/steps/attention_step.hpp"

#include <cmath>

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/schedule/product.hpp"
#include "libpipeline/backends/cpu/schedule/scratch.hpp"
#include "libpipeline/backends/cpu/simd/reduction.hpp"

namespace stagewise::cpu {
namespace {

constexpr std::int64_t band_rows = 4 * tile_rows;
constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

const float* start_of(const Frame& frame, const Matrices& matrices, std::int64_t head) {
  return frame.floats(matrices.slot) + matrices.starts[head];
}

class AttentionStep {
 public:
  explicit AttentionStep(Attention attention)
      : all_(std::move(attention)),
        keys_{all_.depth, all_.length},
        line_(keys_.padded_columns()),
        scoring_{.panels = {all_.depth, line_},
                 .row_starts = offsets_of(Shape{all_.rows}, {all_.queries.row_stride}),
                 .segments = {0},
                 .output_stride = line_},
        weighing_{.panels = {all_.length, all_.width},
                  .row_starts = offsets_of(Shape{band_rows}, {line_}),
                  .segments = {0},
                  .output_stride = all_.output.row_stride},
        no_bias_(std::max(line_, weighing_.panels.padded_columns())) {}

  void operator()(const Frame& frame) const {
    // Where there are few heads, threads share out their rows too.
    const std::int64_t heads = std::ssize(all_.output.starts);
    const std::int64_t parts = std::min(ceil_divide(2 * frame.context.parallelism() - 1, heads),
                                        ceil_divide(all_.rows, band_rows));
    const std::int64_t work = 3 * scoring_.work(all_.rows / parts);
    parallel_for(frame.context, heads * parts, work, [&](auto first, auto last) {
      for (std::int64_t item = first; item < last; ++item) {
        const std::int64_t part = item % parts;
        const Range rows{all_.rows * part / parts, all_.rows * (part + 1) / parts};
        is_direct() ? attend_directly(frame, item / parts) : attend(frame, item / parts, rows);
      }
    });
  }

 private:
  /// Packing the keys and the values does not pay for one row.
  bool is_direct() const {
    return all_.rows == 1 && all_.keys.row_stride == 1 && all_.values.column_stride == 1;
  }

  void attend_directly(const Frame& frame, std::int64_t head) const {
    const Scratch scores(line_);
    reduction_.dot_lines(start_of(frame, all_.queries, head),
                         {start_of(frame, all_.keys, head), scores.data(), all_.length,
                          all_.keys.column_stride, all_.depth},
                         all_.scale);
    weigh(frame, head, {0, 1}, scores.data());
    reduction_.weigh_lines(scores.data(),
                           {start_of(frame, all_.values, head),
                            frame.floats(all_.output.slot) + all_.output.starts[head], all_.length,
                            all_.values.row_stride, all_.width});
  }

  void attend(const Frame& frame, std::int64_t head, Range rows) const {
    const Scratch scratch(keys_.floats() + weighing_.panels.floats() + band_rows * line_);
    float* const keys = scratch.data();
    float* const values = keys + keys_.floats();
    float* const scores = values + weighing_.panels.floats();
    keys_.pack_words(start_of(frame, all_.keys, head), all_.keys.row_stride,
                     all_.keys.column_stride, keys);
    scoring_.pointwise.combine(BinaryKind::Mul, {keys, false}, {&all_.scale, true}, keys,
                               keys_.floats());
    weighing_.panels.pack_words(start_of(frame, all_.values, head), all_.values.row_stride,
                                all_.values.column_stride, values);

    float* const output = frame.floats(all_.output.slot) + all_.output.starts[head];
    for (std::int64_t first = rows.first; first < rows.last; first += band_rows) {
      const Range band{first, std::min(first + band_rows, rows.last)};
      scoring_.run_rows(
          {start_of(frame, all_.queries, head), keys, no_bias_.data(), nullptr, scores}, band);
      weigh(frame, head, band, scores);
      weighing_.run_rows(
          {scores, values, no_bias_.data(), nullptr, output + first * all_.output.row_stride},
          {0, band.size()});
    }
  }

  /// From scores to weights, in place.
  void weigh(const Frame& frame, std::int64_t head, Range band, float* scores) const {
    std::array<bool, band_rows> is_unseen{};
    for (std::int64_t row = 0; row < band.size(); ++row) {
      float* const line = scores + row * line_;
      mask(frame, head, band.first + row, line);
      is_unseen[row] = all_.clears_unseen &&
                       reduction_.fold_line(Fold::Max, line, all_.length) == minus_infinity;
    }
    reduction_.softmax({scores, scores, band.size(), line_, all_.length}, false);
    for (std::int64_t row = 0; row < band.size(); ++row) {
      if (is_unseen[row] || (all_.clears_nan && std::isnan(scores[row * line_]))) {
        std::fill_n(scores + row * line_, all_.length, 0.0F);
      }
    }
  }

  void mask(const Frame& frame, std::int64_t head, std::int64_t row, float* line) const {
    const std::int64_t length = all_.length;
    if (const PointwiseRoutines& pointwise = scoring_.pointwise; all_.cap > 0) {
      pointwise.combine(BinaryKind::Div, {line, false}, {&all_.cap, true}, line, length);
      pointwise.activate({Activation::Kind::Tanh}, line, line, length);
      pointwise.combine(BinaryKind::Mul, {line, false}, {&all_.cap, true}, line, length);
    }
    for (const auto& [masking, operand] : all_.maskings) {
      const std::int64_t start = operand.starts[head] + row * operand.row_stride;
      const bool repeats = operand.column_stride == 0;
      if (masking.combine) {
        scoring_.pointwise.combine(*masking.combine, {line, false},
                                   {frame.floats(operand.slot) + start, repeats}, line, length);
        continue;
      }
      const std::byte* const flags = frame.bytes(operand.slot) + start;
      const bool hides_where = masking.hides_where;
      const float filler = masking.filler;
      for (std::int64_t key = 0; key < length; ++key) {
        line[key] = (flags[repeats ? 0 : key] != std::byte{0}) == hides_where ? filler : line[key];
      }
    }
    const std::int64_t own = all_.past + row;
    if (all_.right_window >= 0 && all_.right_window < length - own) {
      std::fill(line + own + all_.right_window + 1, line + length, minus_infinity);
    }
    if (all_.left_window >= 0) {
      std::fill_n(line, std::clamp<std::int64_t>(own - all_.left_window, 0, length),
                  minus_infinity);
    }
  }

  Attention all_;
  Panels keys_;
  /// The floats from one row of scores to the next.
  std::int64_t line_;
  Product scoring_;
  Product weighing_;
  std::vector<float> no_bias_;
  ReductionRoutines reduction_ = reduction_routines();
};

}  // namespace

Step attention_step(Attention attention) {
  return AttentionStep(std::move(attention));
}

}  // namespace stagewise::cpu
