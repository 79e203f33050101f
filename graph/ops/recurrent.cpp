// RNN, GRU and LSTM.

#include "graph/ops/recurrent.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "graph/base/text.hpp"
#include "graph/ops/activation.hpp"
#include "graph/ops/reals.hpp"

namespace stagewise {
namespace {

enum RecurrentInput : std::uint8_t {
  Sequence,
  Weights,
  Feedback,
  Bias,
  Lengths,
  FirstHidden,
  FirstCell,
  Peepholes
};

using Activation = std::function<double(double)>;

/// Takes from `alphas` and `betas` what the function needs.
Activation make_activation(const std::string& spelled, std::span<const float>& alphas,
                           std::span<const float>& betas) {
  const std::string name = lower_case(spelled);  // Exporters spell them in either case.
  const auto take = [](std::span<const float>& list, double fallback) {
    return list.empty() ? fallback : std::exchange(list, list.subspan(1))[0];
  };
  const std::map<std::string_view, double (*)(double)> plain{
      {"relu", [](double x) { return std::max(x, 0.0); }},
      {"tanh", [](double x) { return std::tanh(x); }},
      {"sigmoid", sigmoid},
      {"softsign", softsign},
      {"softplus", softplus}};
  if (plain.contains(name)) {
    return plain.at(name);
  }
  if (name == "leakyrelu") {
    return [alpha = take(alphas, 0.01)](double x) { return x < 0 ? alpha * x : x; };
  }
  if (name == "thresholdedrelu") {
    return [alpha = take(alphas, 1)](double x) { return x >= alpha ? x : 0; };
  }
  if (name == "elu") {
    return [alpha = take(alphas, 1)](double x) { return x < 0 ? alpha * std::expm1(x) : x; };
  }
  const double alpha = take(alphas, name == "hardsigmoid" ? 0.2 : 1);
  const double beta = take(betas, name == "hardsigmoid" ? 0.5 : name == "affine" ? 0 : 1);
  if (name == "hardsigmoid") {
    return [=](double x) { return std::clamp(alpha * x + beta, 0.0, 1.0); };
  }
  if (name == "affine") {
    return [=](double x) { return alpha * x + beta; };
  }
  if (name != "scaledtanh") {
    fail("the activation {} is not supported", quote(spelled));
  }
  return [=](double x) { return alpha * std::tanh(beta * x); };
}

/// Those of each direction in turn.
std::vector<Activation> activations_of(const Call& call, const Recurrence& sizes) {
  std::vector<std::string> usual{"Sigmoid", "Tanh", "Tanh"};
  usual = sizes.gates == 1 ? std::vector<std::string>{"Tanh"} : usual;
  usual.resize(std::max<std::int64_t>(sizes.gates - 1, 1));
  const auto* const stated = call.attributes().find<std::vector<std::string>>("activations");
  const std::size_t count = usual.size() * sizes.directions;
  if (stated != nullptr && stated->size() < count) {
    fail("it needs {} activations, but has {}", count, stated->size());
  }
  const auto list = [&](std::string_view name) {
    const auto* const numbers = call.attributes().find<std::vector<float>>(name);
    return numbers != nullptr ? std::span(*numbers) : std::span<const float>();
  };
  std::span<const float> alphas = list("activation_alpha");
  std::span<const float> betas = list("activation_beta");
  std::vector<Activation> all;
  all.reserve(count);
  for (std::size_t place = 0; place < count; ++place) {
    all.push_back(make_activation(
        stated != nullptr ? (*stated)[place] : usual[place % usual.size()], alphas, betas));
  }
  return all;
}

Reals rounded_to_bytes(Reals values) {
  const auto least = static_cast<float>(std::min(std::ranges::min(values), 0.0));
  const auto most = static_cast<float>(std::max(std::ranges::max(values), 0.0));
  const float scale = most == least ? 1 : (most - least) / 255;
  const float zero = std::nearbyint(-least / scale);
  for (double& value : values) {
    value =
        std::clamp(std::nearbyint(static_cast<float>(value) / scale), -zero, 255 - zero) * scale;
  }
  return values;
}

/// One direction.
class Cell {
 public:
  Cell(const Call& call, const Recurrence& sizes, std::int64_t direction)
      : sizes_(sizes),
        width_(sizes.gates * sizes.hidden),
        clip_(call.attributes().number("clip", std::numeric_limits<float>::infinity())),
        resets_late_(call.attributes().flag("linear_before_reset")),
        couples_gates_(call.attributes().flag("input_forget")),
        activations_(activations_of(call, sizes)) {
    const auto share = [&](RecurrentInput input, std::int64_t count) {
      const Reals all = call.has(input) ? reals_of(call.value(input)) : Reals(2 * count);
      return Reals(all.begin() + direction * count, all.begin() + (direction + 1) * count);
    };
    weights_ = share(Weights, width_ * sizes.features);
    feedback_ = share(Feedback, width_ * sizes.hidden);
    bias_ = share(Bias, 2 * width_);
    peepholes_ = share(Peepholes, 3 * sizes.hidden);
    activations_.erase(activations_.begin(),
                       activations_.begin() + direction * std::ssize(activations_) / 2);
  }

  void step(const double* input, Reals& hidden, Reals& memory) const {
    Reals own(width_);
    for (std::int64_t row = 0; row < width_; ++row) {
      own[row] = std::inner_product(input, input + sizes_.features,
                                    weights_.data() + row * sizes_.features, bias_[row]);
    }
    hidden = sizes_.gates == 4
                 ? lstm(own, sizes_.rounds_state ? rounded_to_bytes(hidden) : hidden, memory)
             : sizes_.gates == 3 ? gru(own, hidden)
                                 : rnn(own, hidden);
  }

 private:
  double fed_back(std::int64_t row, const Reals& hidden) const {
    return std::inner_product(hidden.begin(), hidden.end(), &feedback_[row * sizes_.hidden],
                              bias_[width_ + row]);
  }

  double activate(std::size_t function, double value) const {
    return activations_[function](std::min(std::max(value, -clip_), clip_));
  }

  Reals rnn(Reals own, const Reals& hidden) const {
    for (std::int64_t unit = 0; unit < width_; ++unit) {
      own[unit] = activate(0, own[unit] + fed_back(unit, hidden));
    }
    return own;
  }

  /// The gates are update, reset and candidate.
  Reals gru(Reals own, const Reals& hidden) const {
    const std::int64_t count = sizes_.hidden;
    for (std::int64_t row = 0; row < 2 * count; ++row) {
      own[row] = activate(0, own[row] + fed_back(row, hidden));
    }
    Reals reset(count);
    std::transform(hidden.begin(), hidden.end(), own.begin() + count, reset.begin(),
                   std::multiplies<>());
    Reals next(count);
    for (std::int64_t unit = 0; unit < count; ++unit) {
      const std::int64_t row = 2 * count + unit;
      const double past =
          resets_late_ ? own[count + unit] * fed_back(row, hidden) : fed_back(row, reset);
      next[unit] = std::lerp(activate(1, own[row] + past), hidden[unit], own[unit]);
    }
    return next;
  }

  /// The gates are input, output, forget and candidate.
  Reals lstm(const Reals& own, const Reals& hidden, Reals& memory) const {
    Reals next(sizes_.hidden);
    for (std::int64_t unit = 0; unit < sizes_.hidden; ++unit) {
      const auto gate = [&](std::int64_t number) {
        const std::int64_t row = number * sizes_.hidden + unit;
        const double sum = own[row] + fed_back(row, hidden);
        return number < 3 ? activate(0, sum + peepholes_[row] * memory[unit]) : activate(1, sum);
      };
      const double admitted = gate(0);
      memory[unit] = (couples_gates_ ? 1 - admitted : gate(2)) * memory[unit] + admitted * gate(3);
      next[unit] = gate(1) * activations_[2](memory[unit]);
    }
    return next;
  }

  Recurrence sizes_;
  std::int64_t width_;
  double clip_;
  bool resets_late_;
  bool couples_gates_;
  std::vector<Activation> activations_;
  Reals weights_;
  Reals feedback_;
  Reals bias_;
  Reals peepholes_;
};

Types recurrent_type(const Call& call) {
  for (std::size_t input = 0; input < call.input_count(); ++input) {
    if (call.has(input) && input != Lengths && call.type(input) != call.type(0)) {
      fail("input {} is {}, but input 0 is {}", input, name_of(call.type(input)),
           name_of(call.type(0)));
    }
  }
  // Some exporters write 0 for "no clipping", which by the standard's text makes every gate flat.
  if (const float clip = call.attributes().number("clip", 1); !(clip > 0)) {
    fail("clip is {}, but must be above 0; leave it out for no clipping", clip);
  }
  call.require_kind(0, NumberKind::Floating);
  return first_type(call);
}

Shapes recurrent_shapes(const Call& call) {
  const Recurrence sizes(call);
  const auto times = [&](std::int64_t count) { return element_count(Shape{count, sizes.hidden}); };
  const Shape state = sizes.is_batch_first ? Shape{sizes.batch, sizes.directions, sizes.hidden}
                                           : Shape{sizes.directions, sizes.batch, sizes.hidden};
  call.require_shape(Weights, {sizes.directions, times(sizes.gates), sizes.features});
  call.require_shape(Feedback, {sizes.directions, times(sizes.gates), sizes.hidden});
  call.require_shape(Bias, {sizes.directions, times(2 * sizes.gates)});
  call.require_shape(Lengths, {sizes.batch});
  call.require_shape(FirstHidden, state);
  call.require_shape(FirstCell, state);
  call.require_shape(Peepholes, {sizes.directions, times(3)});
  activations_of(call, sizes);
  Shape all = state;
  all.insert(all.begin() + (sizes.is_batch_first ? 1 : 0), sizes.steps);
  return {all, state};
}

void evaluate_recurrent(const Call& call, Outputs outputs) {
  const Recurrence sizes(call);
  const Reals input = reals_of(call.value(Sequence));
  const Integers lengths =
      call.has(Lengths) ? call.integers(Lengths) : Integers(sizes.batch, sizes.steps);
  const auto first_state = [&](RecurrentInput which) {
    return call.has(which) ? reals_of(call.value(which))
                           : Reals(sizes.directions * sizes.batch * sizes.hidden);
  };
  std::array results{Reals(outputs[0].size()), first_state(FirstHidden), first_state(FirstCell)};
  for (std::int64_t direction = 0; direction < sizes.directions; ++direction) {
    const Cell cell(call, sizes, direction);
    for (std::int64_t item = 0; item < sizes.batch; ++item) {
      const std::int64_t length = lengths[item];
      if (length < 0 || length > sizes.steps) {
        fail("a sequence's length is {}, but there are {} steps", length, sizes.steps);
      }
      const std::int64_t state = sizes.state_row(direction, item) * sizes.hidden;
      Reals hidden(&results[1][state], &results[1][state] + sizes.hidden);
      Reals memory(&results[2][state], &results[2][state] + sizes.hidden);
      if (length == 0 &&
          call.has(Lengths)) {  // The standard is silent on this; ONNX Runtime gives zeros.
        hidden = memory = Reals(sizes.hidden);
      }
      for (std::int64_t turn = 0; turn < length; ++turn) {
        const std::int64_t step = sizes.is_backward(direction) ? length - 1 - turn : turn;
        cell.step(input.data() + sizes.input_row(step, item) * sizes.features, hidden, memory);
        std::ranges::copy(hidden,
                          &results[0][sizes.output_row(step, direction, item) * sizes.hidden]);
      }
      std::ranges::copy(hidden, &results[1][state]);
      std::ranges::copy(memory, &results[2][state]);
    }
  }
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    store(std::move(results.at(output)), outputs[output]);
  }
}

Operator recurrent(std::string_view type, std::size_t inputs, std::size_t outputs) {
  const auto multiplies = [](const Call& call) {
    const Recurrence sizes(call);
    return sizes.gates * (sizes.features + sizes.hidden);
  };
  return {.type = type,
          .inputs = {3, inputs},
          .outputs = {1, outputs},
          .types = recurrent_type,
          .shapes = recurrent_shapes,
          .evaluate = evaluate_recurrent,
          .multiplies = multiplies};
}

}  // namespace

Recurrence::Recurrence(const Call& call)
    : is_batch_first(call.attributes().flag("layout")),
      rounds_state(call.operation().is("stagewise.RoundedLSTM")) {
  call.require_rank(Sequence, 3, 3);
  call.require_rank(Feedback, 3, 3);
  const std::string_view way =
      call.attributes().choice("direction", {"forward", "reverse", "bidirectional"});
  is_reversed = way == "reverse";
  directions = way == "bidirectional" ? 2 : 1;
  gates = call.operation().is("LSTM") || rounds_state ? 4 : call.operation().is("GRU") ? 3 : 1;
  steps = call.shape(Sequence)[is_batch_first ? 1 : 0];
  batch = call.shape(Sequence)[is_batch_first ? 0 : 1];
  features = call.shape(Sequence)[2];
  hidden = call.shape(Feedback)[2];
  if (!merge_sizes(hidden, call.attributes().integer("hidden_size", hidden))) {
    fail("hidden_size does not suit weights of shape {}", to_string(call.shape(Feedback)));
  }
}

Operators recurrent_operators() {
  return {recurrent("GRU", 6, 2), recurrent("LSTM", 8, 3), recurrent("RNN", 6, 2),
          recurrent("stagewise.RoundedLSTM", 8, 3)};
}

}  // namespace stagewise
