// Ensembles of decision trees that add up their leaves, on float32 features. A step down a tree is
// a load that depends on the last one, so many walks go on at once, without any branch.
// Where the trees are small and the rows many, making every test for a vector of rows is faster.

#include "graph/ops/forest.hpp"

#include <bit>

#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/simd/transpose.hpp"
#include "libpipeline/backends/cpu/simd/trees.hpp"

namespace stagewise::cpu {
namespace {

/// The largest float that is at most the threshold, or below it.
float float_below(double threshold, bool may_equal) {
  const auto nearest = static_cast<float>(threshold);
  const bool fits = may_equal ? nearest <= threshold : nearest < threshold;
  // Nothing is below minus infinity, as nothing is at most NaN.
  return fits ? nearest : nearest == -HUGE_VALF ? NAN : std::nextafter(nearest, -HUGE_VALF);
}

std::uint32_t marked(const Forest& forest, std::uint32_t node) {
  return forest.nodes[node].test == Forest::Test::Leaf ? node + leaf_mark : node;
}

FlatNode flattened(const Forest& forest, std::uint32_t place) {
  using enum Forest::Test;
  const Forest::Node& node = forest.nodes[place];
  if (node.test == Leaf) {
    // A leaf leads to itself, so a walk may take more steps than it needs.
    return {.low = std::bit_cast<float>(node.first),
            .high = std::bit_cast<float>(node.count),
            .next = {place + leaf_mark, place + leaf_mark}};
  }
  FlatNode flat{.feature = node.feature,
                .holds_missing = node.passes_missing,
                .next = {marked(forest, node.if_false), marked(forest, node.if_true)}};
  const double bound = node.threshold;
  if (node.test == AtMost || node.test == Less) {
    flat.low = -HUGE_VALF;
    flat.high = float_below(bound, node.test == AtMost);
  } else {
    flat.low = -float_below(-bound, node.test != Greater);
    flat.high = node.test == AtLeast || node.test == Greater ? HUGE_VALF : float_below(bound, true);
  }
  if (node.test == Unequal) {
    std::swap(flat.next[0], flat.next[1]);
    flat.holds_missing = 0;
  }
  return flat;
}

class FlatForest {
 public:
  explicit FlatForest(std::shared_ptr<const Forest> forest)
      : forest_(std::move(forest)),
        nodes_(forest_->nodes.size()),
        roots_(mapped(forest_->roots, [&](auto root) { return marked(*forest_, root); })) {
    for (std::uint32_t place = 0; place < nodes_.size(); ++place) {
      nodes_[place] = flattened(*forest_, place);
      has_low_bounds_ |= marked(*forest_, place) < leaf_mark && nodes_[place].low != -HUGE_VALF;
    }
    list_tests();
  }

  const Forest& forest() const { return *forest_; }

  void predict(const float* rows, std::int64_t count, std::int64_t stride, float* output) const {
    const std::int64_t targets = forest_->targets;
    Reals scores(count * targets);
    const bool tests_all = !tests_.empty() && 2 * count >= routines_.rows;
    tests_all ? add_by_vectors(rows, count, stride, scores)
              : add_by_walks(rows, count, stride, scores);
    for (std::int64_t row = 0; row < count; ++row) {
      forest_->finish({&scores[row * targets], static_cast<std::size_t>(targets)});
    }
    std::ranges::transform(scores, output, [](double score) { return static_cast<float>(score); });
  }

 private:
  /// Leaves the lists empty if a walk would be the faster.
  void list_tests() {
    std::int64_t room = 8 * routines_.lanes * std::ssize(forest_->roots);
    for (const std::uint32_t root : roots_) {
      std::vector<std::uint32_t>& tests = tests_.emplace_back();
      const auto add = [&](std::uint32_t node) {
        tests.insert(tests.end(), node < leaf_mark ? 1 : 0, node);
      };
      add(root);
      // The list grows while it is read.
      for (std::size_t next = 0; next < tests.size();) {
        if (--room < 0) {
          tests_.clear();
          return;
        }
        std::ranges::for_each(nodes_[tests[next++]].next, add);
      }
    }
  }

  std::span<const Forest::Weight> weights_of(std::uint32_t leaf) const {
    const auto first = std::bit_cast<std::uint32_t>(nodes_[leaf - leaf_mark].low);
    const auto weights = std::bit_cast<std::uint32_t>(nodes_[leaf - leaf_mark].high);
    return std::span(forest_->weights).subspan(first, weights);
  }

  void add_leaf(std::uint32_t leaf, double* scores) const {
    for (const auto& [target, value] : weights_of(leaf)) {
      scores[target] += value;
    }
  }

  void add_by_vectors(const float* rows, std::int64_t count, std::int64_t stride,
                      Reals& scores) const {
    std::vector<float> columns(forest_->features * routines_.rows);
    std::vector<std::int32_t> leaves(routines_.rows);
    for (std::int64_t first = 0; first < count; first += routines_.rows) {
      const std::int64_t size = std::min(routines_.rows, count - first);
      transpose_routines().transpose({forest_->features, size, routines_.rows, stride},
                                     columns.data(), rows + first * stride);
      for (std::size_t tree = 0; tree < tests_.size(); ++tree) {
        routines_.find_leaves(nodes_.data(), roots_[tree], tests_[tree], columns.data(),
                              leaves.data());
        for (std::int64_t row = 0; row < size; ++row) {
          add_leaf(leaves[row], &scores[(first + row) * forest_->targets]);
        }
      }
    }
  }

  /// All rows go down one tree, while that is in the cache, before any goes down the next.
  void add_by_walks(const float* rows, std::int64_t count, std::int64_t stride,
                    Reals& scores) const {
    const bool is_general = has_low_bounds_ || std::any_of(rows, rows + count * stride,
                                                           [](float x) { return std::isnan(x); });
    std::array<Walk, most_walks> walks;
    std::size_t used = 0;
    const auto finish_walks = [&] {
      const std::span<Walk> begun(walks.data(), std::exchange(used, 0));
      is_general ? descend<true>(begun) : descend<false>(begun);
      if (scores.size() == 1) {
        // In a register, so that no leaf waits for the last one's store.
        double score = scores[0];
        for (const Walk& walk : begun) {
          std::ranges::for_each(weights_of(walk.node),
                                [&](const auto& weight) { score += weight.value; });
        }
        scores[0] = score;
        return;
      }
      for (const Walk& walk : begun) {
        add_leaf(walk.node, &scores[walk.row * forest_->targets]);
      }
    };
    for (const std::uint32_t root : roots_) {
      for (std::uint32_t row = 0; row < count; ++row) {
        walks[used++] = {root, row, rows + row * stride};
        if (used == walks.size()) {
          finish_walks();
        }
      }
    }
    finish_walks();
  }

  static constexpr std::size_t most_walks = 512;

  struct Walk {
    std::uint32_t node;
    std::uint32_t row;
    const float* features;
  };

  /// Each round takes a few steps of every walk that has not reached its leaf. Those that have are
  /// dropped in a loop of its own, so that no step waits for the outcome of another walk's.
  /// Only the general form looks at low bounds and at missing features.
  template <bool IsGeneral>
  void descend(std::span<Walk> walks) const {
    constexpr int steps = 2;
    const FlatNode* const nodes = nodes_.data();
    std::array<std::array<Walk*, most_walks>, 2> lists;
    std::span<Walk*> going = std::span(lists[0]).first(walks.size());
    std::ranges::transform(walks, going.begin(), [](Walk& walk) { return &walk; });
    for (std::size_t round = 1; !going.empty(); ++round) {
      Walk** kept = lists[round % 2].data();
      for (Walk* const walk : going) {
        *kept = walk;
        kept += 1 - walk->node / leaf_mark;
      }
      going = {lists[round % 2].data(), kept};
      for (int step = 0; step < steps; ++step) {
        for (Walk* const walk : going) {
          const FlatNode& node = nodes[walk->node % leaf_mark];
          const float x = walk->features[node.feature];
          auto side = static_cast<unsigned>(x <= node.high);
          if constexpr (IsGeneral) {
            side &= static_cast<unsigned>(x >= node.low);
            side |= static_cast<unsigned>(std::isnan(x)) & node.holds_missing;
          }
          walk->node = node.next[side];
        }
      }
    }
  }

  std::shared_ptr<const Forest> forest_;
  std::vector<FlatNode> nodes_;
  std::vector<std::uint32_t> roots_;
  /// Most exporters write only upper bounds.
  bool has_low_bounds_ = false;
  TreeRoutines routines_ = tree_routines();
  /// For each tree, as `find_leaves` takes them.
  std::vector<std::vector<std::uint32_t>> tests_;
};

void schedule_forest(Scheduler& scheduler, OperationIndex head, const FlatForest& flat) {
  constexpr std::int64_t band_rows = 512;
  const Operation& operation = scheduler.operation(head);
  const std::int64_t stride = scheduler.shape(operation.inputs[0]).back();
  const Shape& shape = scheduler.shape(operation.outputs[0]);
  const Slot input = scheduler.read(operation.inputs[0], Layout::RowMajor);
  const Slot output = scheduler.write(operation.outputs[0], Layout::RowMajor);
  scheduler.add([=, &flat](const Frame& frame) {
    const auto predict = [&](std::int64_t first, std::int64_t last) {
      for (; first < last; first += band_rows) {
        flat.predict(frame.floats(input) + first * stride, std::min(band_rows, last - first),
                     stride, frame.floats(output) + first * shape[1]);
      }
    };
    parallel_for(frame.context, shape[0], 32 * std::ssize(flat.forest().roots), predict, 1);
  });
}

}  // namespace

std::optional<Match> match_forest(const GraphView& view, OperationIndex head) {
  const Operation& operation = view.operation(head);
  if (!view.is_float(head) || (!operation.is("ai.onnx.ml.TreeEnsembleRegressor") &&
                               !operation.is("ai.onnx.ml.TreeEnsemble"))) {
    return std::nullopt;
  }
  const auto forest = operation.attributes.parsed<Forest>();
  if (forest->aggregate > Forest::Aggregate::Sum ||
      std::ranges::count(forest->nodes, Forest::Test::Member, &Forest::Node::test) > 0) {
    return std::nullopt;
  }
  return Match{{head}, [=](Packing&) -> Kernel {
                 return [head, flat = std::make_shared<const FlatForest>(forest)](
                            Scheduler& scheduler) { schedule_forest(scheduler, head, *flat); };
               }};
}

}  // namespace stagewise::cpu
