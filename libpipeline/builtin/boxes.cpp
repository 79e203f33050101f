#include <algorithm>
#include <array>
#include <cmath>

#include "graph/base/error.hpp"
#include "graph/tensor/shape.hpp"
#include "libpipeline/builtin/builtin.hpp"

namespace stagewise::builtin {
namespace {

using Box = std::array<float, 4>;

struct Detection {
  Box box;
  float score;
  std::int64_t kind;
};

std::vector<TensorInfo> detection_ports() {
  return {boxes_port(),
          {"scores", ElementType::Float32, Shape{free_size}},
          {"classes", ElementType::Int64, Shape{free_size}}};
}

Tensors to_tensors(const std::vector<Detection>& detections) {
  const std::int64_t count = std::ssize(detections);
  Tensor boxes(ElementType::Float32, {count, 4});
  Tensor scores(ElementType::Float32, {count});
  Tensor classes(ElementType::Int64, {count});
  for (std::int64_t index = 0; index < count; ++index) {
    std::ranges::copy(detections[index].box, &boxes.values<float>()[4 * index]);
    scores.values<float>()[index] = detections[index].score;
    classes.values<std::int64_t>()[index] = detections[index].kind;
  }
  return {{"boxes", boxes}, {"scores", scores}, {"classes", classes}};
}

std::vector<Detection> from_tensors(const Tensors& inputs) {
  const auto boxes = inputs.at("boxes").values<float>();
  const auto scores = inputs.at("scores").values<float>();
  const auto classes = inputs.at("classes").values<std::int64_t>();
  if (boxes.size() != 4 * scores.size() || classes.size() != scores.size()) {
    fail("there are {} boxes, {} scores and {} classes", boxes.size() / 4, scores.size(),
         classes.size());
  }
  std::vector<Detection> detections(scores.size());
  for (std::size_t index = 0; index < scores.size(); ++index) {
    detections[index] = {.score = scores[index], .kind = classes[index]};
    std::copy_n(&boxes[4 * index], 4, detections[index].box.begin());
  }
  return detections;
}

Box around(float x, float y, float width, float height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

/// A detector's raw output as a table: a row of numbers for each candidate, which ends in a score
/// for each class.
struct Candidates {
  float at(std::int64_t row, std::int64_t column) const {
    return values[is_transposed ? column * rows + row : row * columns + column];
  }

  /// The best class and its score, where those start at `first`.
  std::pair<std::int64_t, float> best(std::int64_t row, std::int64_t first) const {
    std::int64_t chosen = first;
    for (std::int64_t column = first + 1; column < columns; ++column) {
      chosen = at(row, column) > at(row, chosen) ? column : chosen;
    }
    return {chosen - first, at(row, chosen)};
  }

  std::span<const float> values;
  std::int64_t rows;
  std::int64_t columns;
  bool is_transposed;
};

/// One family of detectors.
struct BoxFormat {
  /// Sizes that are not 1 are free.
  Shape shape;
  bool is_transposed;
  /// Where the classes' scores start in a row.
  std::int64_t first_class;
  /// Gives a row its box, and turns its best class's score into its own.
  std::function<void(const Candidates&, const Shape& raw, std::int64_t row, Detection&)> finish;
};

void finish_yolov8(const Candidates& table, const Shape& /*raw*/, std::int64_t row,
                   Detection& found) {
  found.box = around(table.at(row, 0), table.at(row, 1), table.at(row, 2), table.at(row, 3));
}

void finish_yolov5(const Candidates& table, const Shape& raw, std::int64_t row, Detection& found) {
  finish_yolov8(table, raw, row, found);
  found.score *= table.at(row, 4);
}

/// A row is a cell of a grid: objectness, offsets from the cell, and sizes as shares of the input.
BoxFormat fastestdet_format(const Shape& size) {
  if (size.empty()) {
    fail(R"(this format needs setting "size", the height and width of the detector's input)");
  }
  const auto finish = [height = static_cast<float>(size[0]), width = static_cast<float>(size[1])](
                          const Candidates& table, const Shape& raw, std::int64_t row,
                          Detection& found) {
    const auto centre = [&](std::int64_t cell, std::int64_t column, std::int64_t cells) {
      return (static_cast<float>(cell) + std::tanh(table.at(row, column))) /
             static_cast<float>(cells);
    };
    const auto share = [&](std::int64_t column) {
      return 1 / (1 + std::exp(-table.at(row, column)));
    };
    found.box =
        around(width * centre(row % raw[3], 1, raw[3]), height * centre(row / raw[3], 2, raw[2]),
               width * share(3), height * share(4));
    found.score = std::pow(table.at(row, 0), 0.6F) * std::pow(found.score, 0.4F);
  };
  return {{1, free_size, free_size, free_size}, true, 5, finish};
}

std::vector<Detection> decode(const Tensor& raw, const BoxFormat& format, double threshold) {
  const std::int64_t columns = raw.shape()[format.is_transposed ? 1 : 2];
  if (columns <= format.first_class) {
    fail("the input is {}, which leaves no room for classes in this format",
         to_string(raw.shape()));
  }
  const Candidates table{raw.values<float>(), raw.size() / columns, columns, format.is_transposed};
  std::vector<Detection> detections;
  for (std::int64_t row = 0; row < table.rows; ++row) {
    Detection found{};
    std::tie(found.kind, found.score) = table.best(row, format.first_class);
    format.finish(table, raw.shape(), row, found);
    if (std::isnan(found.score)) {
      fail("candidate {} has no valid score; is the format right?", row);
    }
    if (found.score >= threshold) {
      detections.push_back(found);
    }
  }
  return detections;
}

float area_of(const Box& box) {
  return std::max(box[2] - box[0], 0.0F) * std::max(box[3] - box[1], 0.0F);
}

bool overlap_more_than(const Box& one, const Box& other, double share) {
  const float common = area_of({std::max(one[0], other[0]), std::max(one[1], other[1]),
                                std::min(one[2], other[2]), std::min(one[3], other[3])});
  return common > share * (area_of(one) + area_of(other) - common);
}

}  // namespace

Module decode_boxes(SettingsReader& settings) {
  settings.text("format");  // No format is a safe guess.
  const std::string name = settings.choice("format", {"fastestdet", "yolov5", "yolov8"});
  const Shape size = read_size(settings);
  const BoxFormat format =
      name == "yolov5"   ? BoxFormat{{1, free_size, free_size}, false, 5, finish_yolov5}
      : name == "yolov8" ? BoxFormat{{1, free_size, free_size}, true, 4, finish_yolov8}
                         : fastestdet_format(size);
  const double threshold = read_between(settings, "threshold", 0.25, 0, 1);
  const auto function = [format, threshold](const Tensors& inputs) {
    return to_tensors(decode(inputs.at("raw"), format, threshold));
  };
  return Module::function({{"raw", ElementType::Float32, format.shape}}, detection_ports(),
                          function, any_concurrency());
}

Module nms(SettingsReader& settings) {
  const double overlap = read_between(settings, "iou", 0.45, 0, 1);
  const auto limit = static_cast<std::size_t>(read_between(settings, "limit", 100, 1, 1e9));
  const bool per_class = settings.flag("per_class", true);
  const auto function = [=](const Tensors& inputs) {
    std::vector<Detection> candidates = from_tensors(inputs);
    if (std::ranges::any_of(candidates, [](const auto& one) { return std::isnan(one.score); })) {
      fail("the scores hold NaN");
    }
    std::ranges::stable_sort(candidates, std::greater<>(), &Detection::score);
    std::vector<Detection> kept;
    for (auto next = candidates.begin(); next != candidates.end() && kept.size() < limit; ++next) {
      const auto suppresses = [&](const Detection& better) {
        return (!per_class || better.kind == next->kind) &&
               overlap_more_than(better.box, next->box, overlap);
      };
      if (std::ranges::none_of(kept, suppresses)) {
        kept.push_back(*next);
      }
    }
    return to_tensors(kept);
  };
  return Module::function(detection_ports(), detection_ports(), function, any_concurrency());
}

Module restore_boxes(SettingsReader& /*settings*/) {
  const auto function = [](const Tensors& inputs) {
    const auto mapping = inputs.at("mapping").values<float>();
    Tensor boxes = inputs.at("boxes").clone();
    std::size_t side = 0;
    for (float& edge : boxes.values<float>()) {
      edge =
          std::min(std::max((edge - mapping[2 + side]) / mapping[side], 0.0F), mapping[4 + side]);
      side = 1 - side;
    }
    return Tensors{{"boxes", boxes}};
  };
  return Module::function({boxes_port(), mapping_port()}, {boxes_port()}, function,
                          any_concurrency());
}

}  // namespace stagewise::builtin
