// NonMaxSuppression. It computes in float32, since a box that is kept or not by a rounding error
// should be the same one as in other runtimes.

#include <algorithm>

#include "graph/ops/operator.hpp"

namespace stagewise {
namespace {

class KeptBoxes {
 public:
  struct Box {
    float top;
    float left;
    float bottom;
    float right;

    float area() const { return (bottom - top) * (right - left); }
  };

  std::int64_t count() const { return count_; }

  void add(const Box& box) {
    ++count_;
    if (box.right > box.left) {  // No other overlaps anything.
      widest_ = std::max(widest_, static_cast<double>(box.right) - box.left);
      by_left_.insert(std::ranges::upper_bound(by_left_, box.left, {}, &Box::left), box);
    }
  }

  /// Only boxes that start near it can overlap it. Exporters move the classes far apart, so that is
  /// often a small part of them.
  bool suppress(const Box& box, float most_overlap) const {
    for (auto kept =
             std::ranges::lower_bound(by_left_, box.left - widest_, {},
                                      [](const Box& other) -> double { return other.left; });
         kept != by_left_.end() && kept->left < box.right; ++kept) {
      const float width = std::min(box.right, kept->right) - std::max(box.left, kept->left);
      const float height = std::min(box.bottom, kept->bottom) - std::max(box.top, kept->top);
      const float common = std::max(width, 0.0F) * std::max(height, 0.0F);
      if (common > 0 && common / (box.area() + kept->area() - common) > most_overlap) {
        return true;
      }
    }
    return false;
  }

 private:
  std::vector<Box> by_left_;
  double widest_ = 0;
  std::int64_t count_ = 0;
};

KeptBoxes::Box read_box(const float* numbers, bool is_centred) {
  if (is_centred) {
    return {numbers[1] - numbers[3] / 2, numbers[0] - numbers[2] / 2, numbers[1] + numbers[3] / 2,
            numbers[0] + numbers[2] / 2};
  }
  return {std::min(numbers[0], numbers[2]), std::min(numbers[1], numbers[3]),
          std::max(numbers[0], numbers[2]), std::max(numbers[1], numbers[3])};
}

Shapes nms_shape(const Call& call) {
  call.require_shape(0, {free_size, free_size, 4});
  call.require_shape(1, {call.shape(0)[0], free_size, call.shape(0)[1]});
  return {Shape{free_size, 3}};
}

std::vector<Tensor> produce_nms(const Call& call, const RunBody& /*run_body*/) {
  const std::vector<float> boxes = to_vector<float>(call.value(0));
  const std::vector<float> scores = to_vector<float>(call.value(1));
  const std::int64_t most = call.has(2) ? to_vector<std::int64_t>(call.scalar(2))[0] : 0;
  const float most_overlap = call.has(3) ? to_vector<float>(call.scalar(3))[0] : 0;
  const bool has_threshold = call.has(4);
  const float threshold = has_threshold ? to_vector<float>(call.scalar(4))[0] : 0;
  const bool is_centred = call.attributes().flag("center_point_box");
  const AxisSplit split(call.shape(1), 1);

  Integers selected;
  for (std::int64_t line = 0; line < split.outer * split.extent && split.inner > 0; ++line) {
    const std::int64_t image = line / split.extent;
    std::vector<std::pair<float, std::int64_t>> candidates;
    for (std::int64_t box = 0; box < split.inner; ++box) {
      const float score = scores[line * split.inner + box];
      if (has_threshold ? score > threshold : !std::isnan(score)) {
        candidates.emplace_back(-score, box);
      }
    }
    std::ranges::sort(candidates);
    KeptBoxes kept;
    for (auto next = candidates.begin(); next != candidates.end() && kept.count() < most; ++next) {
      const auto box = read_box(&boxes[4 * (image * split.inner + next->second)], is_centred);
      if (!kept.suppress(box, most_overlap)) {
        kept.add(box);
        selected.insert(selected.end(), {image, line % split.extent, next->second});
      }
    }
  }
  return {Tensor::of({std::ssize(selected) / 3, 3}, selected)};
}

}  // namespace

Operators nms_operators() {
  return {{.type = "NonMaxSuppression",
           .inputs = {2, 5},
           .types = index_type,
           .shapes = nms_shape,
           .produce = produce_nms}};
}

}  // namespace stagewise
