// SVMClassifier and SVMRegressor, which hold libsvm's and liblinear's models.

#include <algorithm>
#include <numeric>

#include "graph/ops/gather.hpp"
#include "graph/ops/reals.hpp"
#include "graph/ops/scores.hpp"

namespace stagewise {
namespace {

/// What a row is compared with: support vectors, or else the rows of a linear model.
struct SupportVectors {
  SupportVectors(const Attributes& attributes, std::int64_t supports, std::int64_t linear_rows)
      : count(supports > 0 ? supports : linear_rows),
        vectors(attributes.reals(supports > 0 ? "support_vectors" : "coefficients")),
        features(std::ssize(vectors) / count),
        kernel(supports > 0 ? attributes.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"})
                            : "LINEAR"),
        parameters(attributes.reals("kernel_params")) {
    parameters.resize(3);
    if (features == 0 || features * count != std::ssize(vectors)) {
      fail("{} numbers do not make {} vectors", vectors.size(), count);
    }
  }

  std::int64_t rows_of(const Call& call) const {
    const std::int64_t rows = feature_rows_of(call, features);
    call.require_shape(0, call.rank(0) == 2 ? Shape{rows, features} : Shape{features});
    return rows;
  }

  Reals similarities(const double* row) const {
    const auto [gamma, offset, degree] = std::array{parameters[0], parameters[1], parameters[2]};
    const auto squared_gap = [](double one, double other) { return (one - other) * (one - other); };
    Reals all(count);
    for (std::int64_t at = 0; at < count; ++at) {
      const double* const vector = &vectors[at * features];
      if (kernel == "RBF") {
        all[at] = std::exp(-gamma * std::transform_reduce(row, row + features, vector, 0.0,
                                                          std::plus(), squared_gap));
        continue;
      }
      const double dot = std::transform_reduce(row, row + features, vector, 0.0);
      all[at] = kernel == "LINEAR" ? dot
                : kernel == "POLY" ? std::pow(gamma * dot + offset, degree)
                                   : std::tanh(gamma * dot + offset);
    }
    return all;
  }

  std::int64_t count;
  Reals vectors;
  std::int64_t features;
  std::string kernel;
  Reals parameters;
};

Reals at_least(const Attributes& attributes, const std::string& name, std::int64_t count) {
  Reals values = attributes.reals(name);
  if (std::ssize(values) < count) {
    fail("{} has {} entries, but needs {}", name, values.size(), count);
  }
  return values;
}

struct SvmRegressor {
  explicit SvmRegressor(const Attributes& attributes)
      : supports(attributes, attributes.integer("n_supports", 0), 1),
        weights(attributes.integer("n_supports", 0) > 0
                    ? at_least(attributes, "coefficients", supports.count)
                    : Reals{1}),
        bias(at_least(attributes, "rho", 1)[0]),
        is_one_class(attributes.flag("one_class")) {
    if (score_transform_of(attributes) != ScoreTransform::None) {
      fail("a post_transform is not supported here, since runtimes disagree on it");
    }
  }

  double predict(const double* row) const {
    const Reals similar = supports.similarities(row);
    const double score = std::inner_product(similar.begin(), similar.end(), weights.begin(), bias);
    return !is_one_class ? score : score > 0 ? 1 : -1;
  }

  SupportVectors supports;
  Reals weights;
  double bias;
  bool is_one_class;
};

/// The probability of each class from those of each against each other, by the second method of
/// Wu, Lin and Weng (2004). It stops where libsvm does, since the result depends on that.
Reals coupled(const std::vector<Reals>& beats) {
  const std::size_t classes = beats.size();
  std::vector<Reals> matrix(classes, Reals(classes));
  for (std::size_t one = 0; one < classes; ++one) {
    for (std::size_t other = 0; other < classes; ++other) {
      matrix[one][one] += beats[other][one] * beats[other][one];
      matrix[one][other] -= beats[other][one] * beats[one][other];
    }
  }
  Reals shares(classes, 1.0 / static_cast<double>(classes));
  const auto times_shares = [&](const Reals& line) {
    return std::inner_product(line.begin(), line.end(), shares.begin(), 0.0);
  };
  for (int round = 0; round < 100; ++round) {
    const Reals products = mapped(matrix, times_shares);
    const auto is_settled = [&, level = times_shares(products)](double product) {
      return std::abs(product - level) < 0.005 / static_cast<double>(classes);
    };
    if (std::ranges::all_of(products, is_settled)) {
      break;
    }
    for (std::size_t one = 0; one < classes; ++one) {
      const Reals now = mapped(matrix, times_shares);
      const double step = (times_shares(now) - now[one]) / matrix[one][one];
      shares[one] += step;
      std::ranges::for_each(shares, [step](double& share) { share /= 1 + step; });
    }
  }
  return shares;
}

class SvmClassifier {
 public:
  explicit SvmClassifier(const Attributes& attributes)
      : labels(class_labels_of(attributes)),
        supports(attributes, starts_of(attributes, labels.size()).back(), labels.size()),
        starts_(starts_of(attributes, labels.size())),
        weights_(at_least(attributes, "coefficients", (labels.size() - 1) * starts_.back())),
        biases_(at_least(attributes, "rho", is_linear() ? 1 : std::max<std::int64_t>(pairs(), 1))),
        slopes_(at_least(attributes, "prob_a", attributes.reals("prob_a").empty() ? 0 : pairs())),
        offsets_(at_least(attributes, "prob_b", std::ssize(slopes_))),
        transform_(score_transform_of(attributes)) {}

  /// Without probabilities, each pair of classes has a score, and a single pair has two.
  std::int64_t score_count() const {
    return is_linear() || !slopes_.empty() ? labels.size() : std::max<std::int64_t>(pairs(), 2);
  }

  /// Appends the row's scores, and gives its class.
  std::int64_t classify(const double* row, Reals& all) const {
    Reals votes = supports.similarities(row);
    Reals scores = is_linear() ? mapped(votes, [&](double dot) { return dot + biases_[0]; })
                               : vote(std::exchange(votes, Reals(labels.size())), votes);
    transform_scores(transform_, scores);
    all.insert(all.end(), scores.begin(), scores.end());
    return std::ranges::max_element(votes) - votes.begin();
  }

  Tensor labels;
  SupportVectors supports;

 private:
  static Integers starts_of(const Attributes& attributes, std::int64_t classes) {
    Integers starts{0};
    for (const std::int64_t count : attributes.integers("vectors_per_class")) {
      starts.push_back(starts.back() + std::clamp<std::int64_t>(count, 0, 1 << 30));
    }
    if (classes < 2 || (starts.back() > 0 && std::ssize(starts) != classes + 1)) {
      fail("it needs two classes or more, and an entry of vectors_per_class for each");
    }
    return starts;
  }

  bool is_linear() const { return starts_.back() == 0; }
  std::int64_t pairs() const { return labels.size() * (labels.size() - 1) / 2; }

  Reals vote(const Reals& similar, Reals& votes) const {
    const auto side = [&](std::int64_t own, std::int64_t line) {
      return std::inner_product(similar.begin() + starts_[own], similar.begin() + starts_[own + 1],
                                weights_.begin() + line * supports.count + starts_[own], 0.0);
    };
    Reals margins;
    std::vector<Reals> beats(slopes_.empty() ? 0 : labels.size(), Reals(labels.size()));
    for (std::int64_t one = 0; one < labels.size(); ++one) {
      for (std::int64_t other = one + 1; other < labels.size(); ++other) {
        const std::size_t pair = margins.size();
        const double margin =
            margins.emplace_back(side(one, other - 1) + side(other, one) + biases_[pair]);
        ++votes[margin > 0 ? one : other];
        if (!beats.empty()) {
          const double chance = 1 / (1 + std::exp(margin * slopes_[pair] + offsets_[pair]));
          beats[one][other] = std::clamp(chance, 1e-7, 1 - 1e-7);
          beats[other][one] = 1 - beats[one][other];
        }
      }
    }
    return !beats.empty() ? coupled(beats)
           : pairs() == 1 ? Reals{-margins[0], margins[0]}
                          : margins;
  }

  /// Where each class's vectors start, and their count.
  Integers starts_;
  Reals weights_;
  Reals biases_;
  Reals slopes_;
  Reals offsets_;
  ScoreTransform transform_;
};

Shapes svm_regressor_shape(const Call& call) {
  return {Shape{call.attributes().parsed<SvmRegressor>()->supports.rows_of(call), 1}};
}

void evaluate_svm_regressor(const Call& call, Outputs outputs) {
  const auto model = call.attributes().parsed<SvmRegressor>();
  const Reals rows = reals_of(call.value(0));
  for (std::int64_t row = 0; row < outputs[0].size(); ++row) {
    outputs[0].values<float>()[row] =
        static_cast<float>(model->predict(&rows[row * model->supports.features]));
  }
}

Types svm_classifier_types(const Call& call) {
  return {call.attributes().parsed<SvmClassifier>()->labels.type(), ElementType::Float32};
}

Shapes svm_classifier_shapes(const Call& call) {
  const auto model = call.attributes().parsed<SvmClassifier>();
  const std::int64_t rows = model->supports.rows_of(call);
  return {Shape{rows}, Shape{rows, model->score_count()}};
}

void evaluate_svm_classifier(const Call& call, Outputs outputs) {
  const auto model = call.attributes().parsed<SvmClassifier>();
  const Reals rows = reals_of(call.value(0));
  Integers classes;
  Reals scores;
  for (std::int64_t row = 0; row < outputs[0].size(); ++row) {
    classes.push_back(model->classify(&rows[row * model->supports.features], scores));
  }
  copy_bytes(take(model->labels, 0, classes, {}), outputs[0]);
  if (outputs.size() > 1) {
    store(std::move(scores), outputs[1]);
  }
}

}  // namespace

Operators svm_operators() {
  return {{.type = "ai.onnx.ml.SVMClassifier",
           .outputs = {1, 2},
           .types = svm_classifier_types,
           .shapes = svm_classifier_shapes,
           .evaluate = evaluate_svm_classifier},
          {.type = "ai.onnx.ml.SVMRegressor",
           .types = [](const Call&) { return Types{ElementType::Float32}; },
           .shapes = svm_regressor_shape,
           .evaluate = evaluate_svm_regressor}};
}

}  // namespace stagewise
