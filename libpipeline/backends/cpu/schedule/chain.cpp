#include "libpipeline/backends/cpu/schedule/chain.hpp"

#include <mutex>
#include <numeric>

#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/schedule/scratch.hpp"

namespace stagewise::cpu {

using Clock = std::chrono::steady_clock;

namespace {

/// A smaller image stays in the level 2 cache as it is.
constexpr std::int64_t least_image_bytes = std::int64_t{192} << 10;
/// For a chain's weights and the rows between its steps.
constexpr std::int64_t cache_bytes = std::int64_t{400} << 10;
constexpr std::int64_t line_floats = 16;

/// How many rows of its input one row of its output spans.
std::int64_t reach_of(const RowStep& step) {
  return std::min((step.y.kernel - 1) * step.y.dilation + 1, step.y.input);
}

std::int64_t kept_floats(const RowStep& reader) {
  return round_up(reach_of(reader) * reader.input_floats, line_floats);
}

std::int64_t kept_floats(std::span<const RowStep> chain) {
  return sum_of<std::int64_t>(chain.subspan(1),
                              [&](const RowStep& step) { return kept_floats(step); });
}

/// One thread's way through some rows of a chain's output.
class Passage {
 public:
  Passage(const Chain& chain, const Frame& frame)
      : chain_(chain), frame_(frame), scratch_(kept_floats(chain)) {
    const auto whole = [&](Slot slot, std::int64_t floats) {
      return Link{{frame.floats(slot), floats, std::numeric_limits<std::int64_t>::max()}};
    };
    links_.reserve(chain.size() + 1);
    links_.push_back(whole(chain.front().input, chain.front().input_floats));
    float* next = scratch_.data();
    for (const RowStep& step : std::span(chain).subspan(1)) {
      links_.push_back({{next, step.input_floats, reach_of(step)}});
      next += kept_floats(step);
    }
    links_.push_back(whole(chain.back().output, chain.back().output_floats));
  }

  /// Has that step make those of the rows that it has not made yet.
  void make(std::size_t place, std::int64_t first, std::int64_t last) {
    const RowStep& step = chain_[place];
    const WindowAxis& y = step.y;
    Link& output = links_[place + 1];
    for (std::int64_t row = std::max(first, output.made); row < last; output.made = ++row) {
      if (place > 0) {
        const std::int64_t image = row / y.output * y.input;
        make(place - 1, image + std::max<std::int64_t>(y.source(row % y.output, 0), 0),
             image + std::min(y.source(row % y.output, y.kernel - 1) + 1, y.input));
      }
      const Clock::time_point start = now();
      step.make_row(frame_, links_[place].rows, row, output.rows.at(row));
      output.time += now() - start;
    }
  }

  Clock::duration time_of(std::size_t place) const { return links_[place + 1].time; }

 private:
  /// What lies between two steps.
  struct Link {
    Rows rows;
    std::int64_t made = 0;
    Clock::duration time{};
  };

  Clock::time_point now() const {
    return frame_.times.empty() ? Clock::time_point() : Clock::now();
  }

  const Chain& chain_;
  const Frame& frame_;
  Scratch scratch_;
  std::vector<Link> links_;
};

struct ChainStep {
  void operator()(const Frame& frame) const {
    const Clock::time_point start = Clock::now();
    std::vector<double> shares(frame.times.empty() ? 0 : chain.size());
    std::mutex mutex;
    const auto make_rows = [&](std::int64_t first, std::int64_t last) {
      Passage passage(chain, frame);
      passage.make(chain.size() - 1, first, last);
      const std::lock_guard lock(mutex);
      for (std::size_t place = 0; place < shares.size(); ++place) {
        shares[place] += static_cast<double>(passage.time_of(place).count()) + 1;
      }
    };
    // Where two parts meet, both make the rows that their windows share.
    parallel_for(frame.context, chain.back().rows(), work, make_rows, chain.size() > 1 ? 1 : 2);

    // The schedule counts it all as the last kernel's.
    const auto unit = (Clock::now() - start) / std::reduce(shares.begin(), shares.end(), 1.0);
    for (std::size_t place = 0; place + 1 < shares.size(); ++place) {
      const auto time = std::chrono::duration_cast<std::chrono::nanoseconds>(unit * shares[place]);
      frame.times[kernels[place]] += time;
      frame.times[kernels.back()] -= time;
    }
  }

  Chain chain;
  std::vector<std::size_t> kernels;
  /// For each row of the last output.
  std::int64_t work;
};

}  // namespace

bool can_extend(std::span<const RowStep> chain, const RowStep& next) {
  const RowStep& last = chain.back();
  if (next.input != last.output || next.images != last.images || next.y.input != last.y.output ||
      next.input_floats != last.output_floats) {
    return false;
  }
  const std::int64_t bytes = (kept_floats(chain) + kept_floats(next)) * float_bytes +
                             next.weight_bytes +
                             sum_of<std::int64_t>(chain, &RowStep::weight_bytes);
  return last.rows() * last.output_floats * float_bytes >= least_image_bytes && next.y.output > 1 &&
         bytes <= cache_bytes;
}

Step chain_step(Chain chain, std::vector<std::size_t> kernels) {
  if (chain.size() == 1 && chain[0].whole) {
    return std::move(chain[0].whole);
  }
  std::int64_t work = 0;
  for (RowStep& step : chain) {
    work += step.work * step.y.output / chain.back().y.output;
    step.whole = nullptr;
  }
  return ChainStep{std::move(chain), std::move(kernels), work};
}

}  // namespace stagewise::cpu
