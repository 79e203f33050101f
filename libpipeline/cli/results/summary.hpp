#pragma once

#include <stagewise/pipeline.hpp>

/// Results as text for people.
namespace stagewise::cli {

/// A line for each output: its type, its shape, and its values or their range.
std::string summarise(const std::vector<TensorInfo>& outputs, const Tensors& result);

/// Names the best classes of a classifier's results.
class Labels {
 public:
  /// Reads one label a line, and finds the output that has a score for each.
  Labels(const std::filesystem::path& file, const std::vector<TensorInfo>& outputs);

  /// A line for each of the `count` best classes. Scores that are no probabilities yet are put
  /// through a softmax.
  std::string top_classes(const Tensors& result, std::size_t count) const;

 private:
  bool has_a_score_each(const Shape& shape) const;
  std::string rank(std::vector<double> scores, std::size_t count) const;

  std::vector<std::string> labels_;
  /// The outputs that may turn out to fit.
  std::vector<std::string> candidates_;
};

}  // namespace stagewise::cli
