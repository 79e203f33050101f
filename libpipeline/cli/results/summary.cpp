#include "libpipeline/cli/results/summary.hpp"

#include <algorithm>
#include <numeric>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"
#include "graph/base/text.hpp"
#include "graph/ops/reals.hpp"
#include "libpipeline/io/text_file.hpp"

namespace stagewise::cli {
namespace {

constexpr std::int64_t most_values_shown = 10;

std::string list_values(const Tensor& tensor) {
  std::string text;
  visit_type(tensor.type(), [&]<typename T>() {
    for (const Arithmetic<T> value : tensor.values<T>()) {
      if constexpr (std::is_integral_v<T>) {
        text += fmt::format(" {}", value);
      } else {
        text += fmt::format(" {:.5g}", value);
      }
    }
  });
  return text;
}

std::string list_strings(const Tensor& tensor) {
  const auto shown =
      tensor.values<std::string_view>().first(std::min(tensor.size(), most_values_shown));
  const auto quoted = mapped(shown, [](auto text) { return " \"" + abridged(text, 40) + '"'; });
  return joined(quoted, "") + (tensor.size() > most_values_shown ? " ..." : "");
}

std::string describe_range(const Tensor& tensor) {
  Reals values = reals_of(tensor);
  const std::size_t nans = std::erase_if(values, [](double value) { return std::isnan(value); });
  if (values.empty()) {
    return " all NaN";
  }
  const auto [least, most] = std::ranges::minmax(values);
  const double mean =
      std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
  return fmt::format(" min {:.5g}, mean {:.5g}, max {:.5g}{}", least, mean, most,
                     nans > 0 ? fmt::format(", {} NaN", nans) : "");
}

/// The last size that is not 1, so that [1, 1000, 1, 1] has 1,000 classes.
std::int64_t class_count(const Shape& shape) {
  const auto last = std::find_if(shape.rbegin(), shape.rend(), [](auto size) { return size != 1; });
  return last == shape.rend() ? 1 : *last;
}

}  // namespace

std::string summarise(const std::vector<TensorInfo>& outputs, const Tensors& result) {
  std::string text;
  for (const TensorInfo& output : outputs) {
    if (!result.contains(output.name)) {
      text += fmt::format("  {}: skipped\n", printable(output.name));
      continue;
    }
    const Tensor& tensor = result.at(output.name);
    if (tensor.items() != nullptr) {
      text += fmt::format("  {}: a sequence of {} tensors\n", printable(output.name),
                          tensor.items()->size());
      continue;
    }
    text +=
        fmt::format("  {}: {}{}\n", printable(output.name), describe(tensor.type(), tensor.shape()),
                    tensor.type() == ElementType::String ? list_strings(tensor)
                    : tensor.size() <= most_values_shown ? list_values(tensor)
                                                         : describe_range(tensor));
  }
  return text;
}

Labels::Labels(const std::filesystem::path& file, const std::vector<TensorInfo>& outputs) {
  with_context(naming(file), [&] {
    labels_ = io::filled_lines(io::read_text(file));
    std::string shapes;
    for (const TensorInfo& output : outputs) {
      if (output.type != ElementType::String &&
          (!output.shape || has_a_score_each(*output.shape))) {
        candidates_.push_back(output.name);
      }
      shapes += fmt::format("; {} is {}", quote(output.name), describe(output.type, output.shape));
    }
    if (labels_.empty() || candidates_.empty()) {
      fail("it has {} labels, but no output has that many scores{}", labels_.size(), shapes);
    }
  });
}

bool Labels::has_a_score_each(const Shape& shape) const {
  return merge_sizes(class_count(shape), std::ssize(labels_)).has_value();
}

std::string Labels::top_classes(const Tensors& result, std::size_t count) const {
  for (const std::string& name : candidates_) {
    if (result.contains(name) && has_a_score_each(result.at(name).shape())) {
      const Reals scores = reals_of(result.at(name));
      std::string text;
      for (auto row = scores.begin(); row != scores.end(); row += std::ssize(labels_)) {
        text += (text.empty() ? "" : "\n") + rank({row, row + std::ssize(labels_)}, count);
      }
      return text;
    }
  }
  fail("there are {} labels, but no output has that many scores", labels_.size());
}

std::string Labels::rank(Reals scores, std::size_t count) const {
  if (std::ranges::any_of(scores, [](double score) { return std::isnan(score); })) {
    return "  no classes: the scores hold NaN\n";
  }
  const auto [least, most] = std::ranges::minmax(scores);
  if (least < 0 || most > 1) {
    double total = 0;
    for (double& score : scores) {
      total += score = score == most ? 1 : std::exp(score - most);
    }
    for (double& score : scores) {
      score /= total;
    }
  }
  std::vector<std::size_t> classes(scores.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::ranges::stable_sort(classes, std::greater<>(), [&](std::size_t at) { return scores[at]; });
  classes.resize(std::min(count, classes.size()));
  std::string text;
  for (const std::size_t best : classes) {
    text += fmt::format("  {:5.1f}%  {}\n", 100 * scores[best], printable(labels_[best]));
  }
  return text;
}

}  // namespace stagewise::cli
