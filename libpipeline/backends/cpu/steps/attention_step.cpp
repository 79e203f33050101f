#include "libpipeline/backends/cpu/steps/attention_step.hpp"

#include <cmath>

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/schedule/product.hpp"
#include "libpipeline/backends/cpu/schedule/scratch.hpp"
#include "libpipeline/backends/cpu/simd/narrowing.hpp"
#include "libpipeline/backends/cpu/simd/reduction.hpp"

namespace stagewise::cpu {
namespace {

/// The rows of scores that are made at once.
constexpr std::int64_t band_rows = 4 * tile_rows;
constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

const float* start_of(const Frame& frame, const Matrices& matrices, std::int64_t head) {
  return frame.floats(matrices.slot) + matrices.starts[head];
}

TileRoutines routines_for(const Attention& all, Precision precision) {
  const TileRoutines narrow = tile_routines_for(precision, all.depth);
  return narrow.left_per_word > 1 && all.rows >= tile_rows ? narrow : tile_routines();
}

class AttentionStep {
 public:
  AttentionStep(Attention attention, const TileRoutines& routines)
      : all_(std::move(attention)),
        keys_{all_.depth, all_.length, routines},
        values_{all_.length, all_.width, routines},
        line_(round_up(keys_.padded_columns(), routines.left_per_word)),
        scoring_{.panels = {all_.depth, keys_.padded_columns(), routines},
                 .segments = {0},
                 .output_stride = line_},
        weighing_{.panels = values_, .segments = {0}, .output_stride = all_.output.row_stride},
        no_bias_(std::max(line_, values_.padded_columns())) {
    scoring_.row_starts =
        offsets_of(Shape{band_rows}, {narrows_left() ? all_.depth / 2 : all_.queries.row_stride});
    weighing_.row_starts = offsets_of(Shape{band_rows}, {line_});
  }

  void operator()(const Frame& frame) const {
    // Where there are few heads, threads share out their rows too.
    const std::int64_t heads = std::ssize(all_.output.starts);
    const std::int64_t parts = std::min(ceil_divide(2 * frame.context.parallelism() - 1, heads),
                                        ceil_divide(all_.rows, band_rows));
    const std::int64_t work = 3 * scoring_.work(all_.rows / parts);
    parallel_for(frame.context, heads * parts, work, [&](auto first, auto last) {
      for (std::int64_t item = first; item < last; ++item) {
        const Range rows = part_of(all_.rows, item % parts, parts);
        is_direct() ? attend_directly(frame, item / parts) : attend(frame, item / parts, rows);
      }
    });
  }

 private:
  /// Packing the keys and the values does not pay for one row.
  bool is_direct() const {
    return all_.rows == 1 && all_.keys.row_stride == 1 && all_.values.column_stride == 1;
  }

  bool narrows_left() const { return keys_.routines.left_per_word > 1; }

  void attend_directly(const Frame& frame, std::int64_t head) const {
    const Scratch scores(line_);
    reduction_.dot_lines(start_of(frame, all_.queries, head),
                         {start_of(frame, all_.keys, head), scores.data(), all_.length,
                          all_.keys.column_stride, all_.depth},
                         all_.scale);
    float sum = 0;
    weigh(frame, head, {0, 1}, scores.data(), &sum);
    float* const output = frame.floats(all_.output.slot) + all_.output.starts[head];
    reduction_.weigh_lines(scores.data(), {start_of(frame, all_.values, head), output, all_.length,
                                           all_.values.row_stride, all_.width});
    scoring_.pointwise.divide_rows(&sum, output, 1, 0, all_.width);
  }

  void pack(const Panels& panels, const Frame& frame, const Matrices& source, std::int64_t head,
            float scale, float* target) const {
    const Panels wide = panels.widened();
    const bool is_narrow = panels.routines.weights_per_word > 1;
    const Scratch room(is_narrow ? wide.floats() : 0);
    float* const floats = is_narrow ? room.data() : target;
    wide.pack_words(start_of(frame, source, head), source.row_stride, source.column_stride, floats);
    if (scale != 1) {
      scoring_.pointwise.combine(BinaryKind::Mul, {floats, false}, {&scale, true}, floats,
                                 wide.floats());
    }
    if (is_narrow) {
      panels.narrow(floats, target);
    }
  }

  void attend(const Frame& frame, std::int64_t head, Range rows) const {
    const Scratch scratch(keys_.floats() + values_.floats() + band_rows * (line_ + all_.depth));
    float* const keys = scratch.data();
    float* const values = keys + keys_.floats();
    float* const scores = values + values_.floats();
    float* const narrow_queries = scores + band_rows * line_;
    pack(keys_, frame, all_.keys, head, all_.scale, keys);
    pack(values_, frame, all_.values, head, 1, values);

    std::array<float, band_rows> sums;
    for (std::int64_t first = rows.first; first < rows.last; first += band_rows) {
      const Range band{first, std::min(first + band_rows, rows.last)};
      const float* const queries =
          start_of(frame, all_.queries, head) + first * all_.queries.row_stride;
      for (std::int64_t row = 0; narrows_left() && row < band.size(); ++row) {
        narrowing_.to_bfloat16(queries + row * all_.queries.row_stride,
                               narrow_queries + scoring_.row_starts[row], all_.depth);
      }
      scoring_.run_rows(
          {narrows_left() ? narrow_queries : queries, keys, no_bias_.data(), nullptr, scores},
          {0, band.size()});
      weigh(frame, head, band, scores, sums.data());
      for (std::int64_t row = 0; narrows_left() && row < band.size(); ++row) {
        float* const line = scores + row * line_;
        std::fill(line + all_.length, line + line_, 0.0F);
        narrowing_.to_bfloat16(line, line, line_);
      }
      float* const output = frame.floats(all_.output.slot) + all_.output.starts[head] +
                            first * all_.output.row_stride;
      weighing_.run_rows({scores, values, no_bias_.data(), nullptr, output}, {0, band.size()});
      scoring_.pointwise.divide_rows(sums.data(), output, band.size(), all_.output.row_stride,
                                     all_.width);
    }
  }

  /// From scores to weights, in place. Those of a row are yet to be divided by their sum, which is
  /// less work on the output.
  void weigh(const Frame& frame, std::int64_t head, Range band, float* scores, float* sums) const {
    std::array<bool, band_rows> is_unseen{};
    for (std::int64_t row = 0; row < band.size(); ++row) {
      float* const line = scores + row * line_;
      mask(frame, head, band.first + row, line);
      is_unseen[row] = all_.clears_unseen &&
                       reduction_.fold_line(Fold::Max, line, all_.length) == minus_infinity;
    }
    reduction_.powers({scores, scores, band.size(), line_, all_.length}, sums);
    for (std::int64_t row = 0; row < band.size(); ++row) {
      if (is_unseen[row] || (all_.clears_nan && std::isnan(sums[row]))) {
        std::fill_n(scores + row * line_, all_.length, 0.0F);
        sums[row] = 1;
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
  Panels values_;
  /// The floats from one row of scores to the next.
  std::int64_t line_;
  Product scoring_;
  Product weighing_;
  std::vector<float> no_bias_;
  ReductionRoutines reduction_ = reduction_routines();
  NarrowingRoutines narrowing_ = narrowing_routines();
};

}  // namespace

void schedule_attention(Scheduler& scheduler, Attention attention, Precision precision) {
  const TileRoutines routines = routines_for(attention, precision);
  if (routines.weights_per_word > 1) {
    scheduler.note("attention_bf16");
  }
  scheduler.add(AttentionStep(std::move(attention), routines));
}

}  // namespace stagewise::cpu
