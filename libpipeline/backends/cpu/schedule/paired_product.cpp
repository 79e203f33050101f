#include "libpipeline/backends/cpu/schedule/paired_product.hpp"

#include <bitset>
#include <cmath>

#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/schedule/scratch.hpp"

namespace stagewise::cpu {
namespace {

/// Rows are staged in bands. Where the weights stay in the level 2 cache, a band is short enough
/// for the level 1 cache, and elsewhere long enough to hide their fetching.
constexpr std::int64_t resident_floats = 64 << 10;
constexpr std::int64_t short_band = 24;
constexpr std::int64_t long_band = 208;

class PairedPart {
 public:
  PairedPart(const Product& product, const Product::Operands& operands, Range rows, Range columns)
      : product_(product),
        panels_(product.panels),
        pairing_(*operands.pairing),
        operands_(operands),
        rows_(rows),
        columns_(columns),
        slices_(ceil_divide(panels_.depth, pairing_.slice_depth)),
        is_resident_(panels_.depth * columns.size() <= resident_floats) {}

  void run() {
    const std::int64_t tall = is_resident_ ? short_band : long_band;
    // In whole tiles, since a tile of a few rows could not fill the units.
    const std::int64_t height = round_up(ceil_divide(rows_.size(), ceil_divide(rows_.size(), tall)),
                                         pairing_.routines.rows);
    const Scratch room(height * std::int64_t{sizeof(StagedRow)} / float_bytes);
    staged_ = reinterpret_cast<StagedRow*>(room.data());
    for (std::int64_t first = rows_.first; first < rows_.last; first += height) {
      band_ = {first, std::min(first + height, rows_.last)};
      std::bitset<long_band> is_out_of_range;
      for (std::int64_t slice = 0; slice < slices_; ++slice) {
        stage_slice(terms_of(slice));
        for (std::int64_t row = 0; row < band_.size(); ++row) {
          if (std::isnan(staged_[row].scale)) {
            is_out_of_range.set(row);
          }
        }
        multiply_slice(slice);
      }
      for (std::int64_t row = 0; is_out_of_range.any() && row < band_.size(); ++row) {
        if (is_out_of_range[row] && !fill_with_nan(band_.first + row)) {
          redo_in_doubles(band_.first + row);
        }
      }
    }
  }

 private:
  Range terms_of(std::int64_t slice) const {
    return {slice * pairing_.slice_depth,
            std::min((slice + 1) * pairing_.slice_depth, panels_.depth)};
  }

  std::int64_t segment_length() const { return panels_.depth / std::ssize(product_.segments); }

  /// The slice from term `first` on, of the panel that starts at that column.
  const float* weights_at(std::int64_t column, std::int64_t first) const {
    const std::int64_t width =
        std::min(panels_.routines.panel_width, panels_.padded_columns() - column);
    return operands_.panels + column * panels_.depth + first * width;
  }

  void stage_slice(Range terms) const {
    const std::int64_t length = segment_length();
    thread_local std::vector<Piece> pieces;
    pieces.clear();
    for (std::int64_t k = terms.first; k < terms.last; k += pieces.back().count) {
      pieces.push_back({product_.segments[k / length] + k % length,
                        std::min(length - k % length, terms.last - k)});
    }
    pairing_.routines.stage(operands_.left,
                            std::span(product_.row_starts).subspan(band_.first, band_.size()),
                            pieces, &pairing_.factors[terms.first], staged_);
  }

  /// A block of weights is some whole panels or a slice of one, and so all in one place.
  void multiply_slice(std::int64_t slice) const {
    const std::int64_t panel = panels_.routines.panel_width;
    const std::int64_t together = slices_ > 1 ? 1 : resident_floats / 2 / (panels_.depth * panel);
    const std::int64_t width = std::max<std::int64_t>(together, 1) * panel;
    const std::int64_t blocks = ceil_divide(columns_.size(), width);
    for (std::int64_t block = 0; block < blocks; ++block) {
      const std::int64_t first =
          columns_.first + (operands_.is_backward ? blocks - 1 - block : block) * width;
      sweep({first, std::min(first + width, columns_.last)}, slice);
    }
  }

  void sweep(Range block, std::int64_t slice) const {
    const Range terms = terms_of(slice);
    const bool is_last = slice + 1 == slices_;
    PairTile tile{
        .depth = terms.size(),
        .weights = weights_at(block.first, terms.first),
        .columns = block.size(),
        .scales = &pairing_.scales[block.first],
        .corrections = &pairing_.corrections[slice * panels_.padded_columns() + block.first],
        .bias = slice == 0 ? operands_.bias + block.first : nullptr,
        .bounds = is_last ? product_.activation.bounds : Bounds(),
        .output_stride = product_.output_stride};
    const float* const residual = slice == 0 ? operands_.residual : operands_.output;
    const std::int64_t tiles = ceil_divide(band_.size(), pairing_.routines.rows);
    const float* next =
        tile.weights + round_up(block.size(), panels_.routines.lanes) * terms.size();
    if (block.last < columns_.last || !is_last) {
      next = block.last < columns_.last ? weights_at(block.last, terms.first)
                                        : weights_at(columns_.first, terms.last);
    }
    aim_prefetch(tile, tiles, next);
    for (std::int64_t number = 0; number < tiles; ++number) {
      const Range own = part_of(band_.size(), number, tiles);
      const std::int64_t corner =
          (band_.first - rows_.first + own.first) * tile.output_stride + block.first;
      tile.rows = std::span(staged_ + own.first, own.size());
      tile.residual = residual != nullptr ? residual + corner : nullptr;
      tile.output = operands_.output + corner;
      pairing_.routines.multiply(tile);
      if (is_last) {
        activate(tile.output, own.size(), block.size());
      }
    }
  }

  /// At the next band's rows if the weights are in the cache, and otherwise at the next block.
  void aim_prefetch(PairTile& tile, std::int64_t tiles, const float* start) const {
    std::int64_t floats = round_up(tile.columns, panels_.routines.lanes) * tile.depth;
    if (is_resident_ && band_.last + short_band < rows_.last) {
      const std::int64_t* const next = &product_.row_starts[band_.last];
      start = operands_.left + next[0] + product_.segments.back();
      floats = next[short_band] - next[0];
    }
    const std::int64_t fetches =
        tiles * ceil_divide(tile.columns, pairing_.routines.columns) * (tile.depth / 3) + 1;
    tile.prefetch = reinterpret_cast<const std::byte*>(start);
    // One tile could not fetch much ahead, and would only disturb the processor's own prefetching.
    tile.prefetch_step = tiles > 1 ? std::min(floats * float_bytes / fetches + 1, cache_line) : 0;
  }

  void activate(float* piece, std::int64_t rows, std::int64_t columns) const {
    if (product_.activation.kind != Activation::Kind::Clamp) {
      product_.pointwise.activate_rows(product_.activation, piece, rows, product_.output_stride,
                                       columns);
    }
  }

  /// The weights for one term, of the strip that starts at that column.
  std::span<const float> line_at(std::int64_t k, std::int64_t strip) const {
    const Range terms = terms_of(k / pairing_.slice_depth);
    const std::int64_t within = strip % panels_.routines.panel_width;
    const std::int64_t width =
        std::min(pairing_.routines.columns, panels_.padded_columns() - strip);
    const float* const first = weights_at(strip - within, terms.first) + within * terms.size();
    return {first + (k - terms.first) * width, static_cast<std::size_t>(width)};
  }

  /// Once a NaN has spread through a network, every row would be redone. This spares that for a
  /// row that begins with one, and says whether it does.
  bool fill_with_nan(std::int64_t row) const {
    if (!std::isnan(operands_.left[product_.row_starts[row] + product_.segments[0]])) {
      return false;
    }
    float* const output =
        operands_.output + (row - rows_.first) * product_.output_stride + columns_.first;
    std::fill_n(output, columns_.size(), NAN);
    activate(output, 1, columns_.size());
    return true;
  }

  /// For a row with infinities, or with numbers near the ends of float32's range.
  void redo_in_doubles(std::int64_t row) const {
    const std::int64_t length = segment_length();
    const float* const left = operands_.left + product_.row_starts[row];
    const std::int64_t corner = (row - rows_.first) * product_.output_stride;
    const Bounds bounds = product_.activation.bounds;
    for (std::int64_t first = columns_.first; first < columns_.last;
         first += pairing_.routines.columns) {
      std::vector<double> sums(pairing_.routines.columns);
      for (std::int64_t k = 0; k < panels_.depth; ++k) {
        const double term =
            double{left[product_.segments[k / length] + k % length]} * pairing_.factors[k];
        std::ranges::for_each(line_at(k, first), [term, sum = sums.begin()](float weight) mutable {
          *sum++ += term * weight;
        });
      }
      for (std::int64_t at = first; at < std::min(first + std::ssize(sums), columns_.last); ++at) {
        const double sum = sums[at - first] * pairing_.scales[at] + operands_.bias[at] +
                           (operands_.residual != nullptr ? operands_.residual[corner + at] : 0);
        operands_.output[corner + at] =
            std::clamp(static_cast<float>(sum), bounds.low, bounds.high);
      }
    }
    activate(operands_.output + corner + columns_.first, 1, columns_.size());
  }

  const Product& product_;
  const Panels& panels_;
  const Pairing& pairing_;
  const Product::Operands& operands_;
  Range rows_;
  Range columns_;
  std::int64_t slices_;
  bool is_resident_;
  Range band_{};
  /// One slice of the band's rows.
  StagedRow* staged_ = nullptr;
};

}  // namespace

void multiply_in_pairs(const Product& product, const Product::Operands& operands, Range rows,
                       Range columns) {
  if (rows.size() > 0 && columns.size() > 0) {
    PairedPart(product, operands, rows, columns).run();
  }
}

}  // namespace stagewise::cpu
