// Fourier transforms, their windows, and mel filters.

#include <algorithm>
#include <array>
#include <bit>
#include <complex>
#include <numbers>

#include "graph/ops/operator.hpp"
#include "graph/ops/reals.hpp"

namespace stagewise {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

/// Splits by the length's smallest factor, so only a large prime takes quadratic time.
class Fourier {
 public:
  Fourier(std::int64_t length, bool is_inverse) : roots_(length) {
    for (std::int64_t power = 0; power < length; ++power) {
      roots_[power] = std::polar(1.0, (is_inverse ? 2 : -2) * std::numbers::pi *
                                          static_cast<double>(power) / static_cast<double>(length));
    }
  }

  Signal operator()(const Signal& signal) const { return transform(signal.data(), 1); }

 private:
  Signal transform(const Complex* first, std::int64_t stride) const {
    const std::int64_t length = std::ssize(roots_) / stride;
    if (length == 1) {
      return {*first};
    }
    std::int64_t parts = 2;
    while (length % parts != 0) {
      ++parts;
    }
    Signal result(length);
    for (std::int64_t part = 0; part < parts; ++part) {
      const Signal own = transform(first + part * stride, stride * parts);
      for (std::int64_t bin = 0; bin < length; ++bin) {
        result[bin] += own[bin % std::ssize(own)] * roots_[part * bin % length * stride];
      }
    }
    return result;
  }

  Signal roots_;
};

/// The value of a scalar input that must be at least 1; `free_size` while it is not known.
std::int64_t length_in(const Call& call, std::size_t input) {
  if (!call.knows(input)) {
    return free_size;
  }
  const std::int64_t length = to_vector<std::int64_t>(call.scalar(input))[0];
  if (length < 1) {
    fail("input {} is {}, but must be at least 1", input, length);
  }
  checked_byte_count(ElementType::Float64, Shape{length});
  return length;
}

/// Each element has so many `parts`: a real number, or both parts of a complex one.
Signal complex_values(const Call& call, std::int64_t parts) {
  const Reals numbers = reals_of(call.value(0));
  Signal values(numbers.size() / parts);
  for (std::size_t place = 0; place < values.size(); ++place) {
    values[place] = {numbers[place * parts], parts == 2 ? numbers[place * parts + 1] : 0};
  }
  return values;
}

void require_signal(const Call& call) {
  call.require_rank(0, 2);
  if (!merge_sizes(call.shape(0).back(), 1) && call.shape(0).back() != 2) {
    fail("the last axis of a signal of shape {} must be 1 or 2", to_string(call.shape(0)));
  }
}

struct Transform {
  explicit Transform(const Call& call)
      : is_inverse(call.attributes().flag("inverse")),
        is_halved(call.attributes().flag("onesided")) {
    const std::int64_t usual = call.opset() < 20 ? call.attributes().integer("axis", 1) : -2;
    axis = normalise_axis(call.has(2) ? to_vector<std::int64_t>(call.scalar(2))[0] : usual,
                          call.rank(0));
    if (axis == call.rank(0) - 1) {
      fail("the last axis holds the parts of a number, and cannot be transformed");
    }
    const std::int64_t given = call.shape(0)[axis];
    length = call.has(1)                            ? length_in(call, 1)
             : is_inverse && is_halved && given > 0 ? 2 * (given - 1)
                                                    : given;
  }

  bool is_inverse;
  bool is_halved;
  std::int64_t axis;
  std::int64_t length;
};

Shapes dft_shape(const Call& call) {
  require_signal(call);
  if (!call.knows(2)) {
    return free_shape(call.rank(0));
  }
  const Transform transform(call);
  Shape shape = call.shape(0);
  const bool halves = transform.is_halved && !transform.is_inverse && transform.length > 0;
  shape[transform.axis] = halves ? transform.length / 2 + 1 : transform.length;
  shape.back() = transform.is_halved && transform.is_inverse ? 1 : 2;
  return {shape};
}

void evaluate_dft(const Call& call, Outputs outputs) {
  const Transform transform(call);
  const Fourier fourier(transform.length, transform.is_inverse);
  const Signal input = complex_values(call, call.shape(0).back());
  const AxisSplit from(Sizes(call.shape(0)).first(call.rank(0) - 1), transform.axis);
  const std::int64_t bins = outputs[0].shape()[transform.axis];
  const std::int64_t parts = outputs[0].shape().back();
  const double divisor = transform.is_inverse ? static_cast<double>(transform.length) : 1;
  Reals result(outputs[0].size());
  for (std::int64_t line = 0; line < from.outer * from.inner; ++line) {
    const std::int64_t outer = line / from.inner;
    Signal signal(transform.length);
    for (std::int64_t step = 0; step < std::min(from.extent, transform.length); ++step) {
      signal[step] = input[(outer * from.extent + step) * from.inner + line % from.inner];
    }
    // The spectrum of a real signal is its own mirror image.
    for (std::int64_t step = transform.length / 2 + 1; parts == 1 && step < transform.length;
         ++step) {
      signal[step] = std::conj(signal[transform.length - step]);
    }
    signal = fourier(signal);
    for (std::int64_t place = 0; place < bins * parts; ++place) {
      const Complex value = signal[place / parts] / divisor;
      result[((outer * bins + place / parts) * from.inner + line % from.inner) * parts +
             place % parts] = place % parts == 0 ? value.real() : value.imag();
    }
  }
  store(std::move(result), outputs[0]);
}

std::int64_t frame_length(const Call& call) {
  call.require_shape(2, {call.has(3) ? length_in(call, 3) : free_size});
  return call.has(3) ? length_in(call, 3) : call.has(2) ? call.shape(2)[0] : call.shape(0)[1];
}

Shapes stft_shape(const Call& call) {
  // PyTorch exports real signals without the axis for the parts.
  call.require_rank(0, 2, 3);
  if (call.rank(0) == 3) {
    require_signal(call);
  }
  const std::int64_t samples = call.shape(0)[1];
  const std::int64_t step = length_in(call, 1);
  const std::int64_t length = frame_length(call);
  if (length == 0 || (samples != free_size && length > samples)) {
    fail("frames of {} samples do not fit a signal of {}", length, samples);
  }
  const bool is_halved = call.attributes().flag("onesided", true) && length != free_size;
  return {Shape{call.shape(0)[0],
                is_fixed(Shape{samples, step, length}) ? (samples - length) / step + 1 : free_size,
                is_halved ? length / 2 + 1 : length, 2}};
}

/// For the first and the middle bin of a real signal, which have no imaginary part. PyTorch gives a
/// negative one the phase pi, but exports `angle` so that only a positive imaginary part leads to
/// pi, and 0 to minus pi. Vocoders such as Kokoro's are trained on the former, so the part is made
/// positive, by far less than a rounding error. That is only for lengths at which ONNX Runtime's
/// own sign is a matter of rounding: at a power of two it gives exactly 0, and so do we.
Complex with_phase_as_trained(Complex bin) {
  return {bin.real(), bin.real() < 0 ? bin.real() * -0x1p-60 : 0};
}

void evaluate_stft(const Call& call, Outputs outputs) {
  const std::int64_t parts = call.rank(0) == 3 ? call.shape(0)[2] : 1;
  const Signal input = complex_values(call, parts);
  const std::int64_t length = frame_length(call);
  const Reals window = call.has(2) ? reals_of(call.value(2)) : Reals(length, 1);
  const Fourier fourier(length, false);
  const Shape& shape = outputs[0].shape();
  Reals result;
  for_each_position(Sizes(shape).first(2), [&, step = length_in(call, 1)](Sizes place) {
    Signal frame(length);
    std::transform(window.begin(), window.end(),
                   &input[place[0] * call.shape(0)[1] + place[1] * step], frame.begin(),
                   std::multiplies<>());
    frame = fourier(frame);
    for (std::int64_t bin = 0; bin < shape[2]; ++bin) {
      const bool is_real = parts == 1 && (bin == 0 || 2 * bin == length);
      const Complex value = is_real && !std::has_single_bit(static_cast<std::uint64_t>(length))
                                ? with_phase_as_trained(frame[bin])
                                : frame[bin];
      result.insert(result.end(), {value.real(), value.imag()});
    }
  });
  store(std::move(result), outputs[0]);
}

Types stated_type(const Call& call) {
  return {element_type_from_code(call.attributes().integer("output_datatype", 1))};
}

/// A sum of cosines of 0, 1 and 2 periods, whose signs alternate.
Operator window(std::string_view type, std::array<double, 3> (*weights)(const Call&)) {
  const auto evaluate = [weights](const Call& call, Outputs outputs) {
    const auto [level, first, second] = weights(call);
    Reals result(outputs[0].size());
    const auto period =
        static_cast<double>(result.size() - (call.attributes().flag("periodic", true) ? 0 : 1));
    for (std::size_t step = 0; step < result.size(); ++step) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(step) / period;
      result[step] = level - first * std::cos(angle) + second * std::cos(2 * angle);
    }
    store(std::move(result), outputs[0]);
  };
  return {.type = type,
          .types = stated_type,
          .shapes = [](const Call& call) { return Shapes{Shape{length_in(call, 0)}}; },
          .evaluate = evaluate,
          .shaping_inputs = {0}};
}

std::array<double, 3> hamming_weights(const Call& call) {
  if (call.opset() < 29) {
    return {25.0 / 46, 21.0 / 46, 0};
  }
  return {call.attributes().number("alpha", 0.54F), call.attributes().number("beta", 0.46F), 0};
}

Shapes mel_shape(const Call& call) {
  const std::int64_t length = length_in(call, 1);
  return {Shape{length == free_size ? length : length / 2 + 1, length_in(call, 0)}};
}

/// Triangles between bins that are evenly spaced in mels, and rounded down.
void evaluate_mel(const Call& call, Outputs outputs) {
  const auto number = [&](std::size_t input) { return reals_of(call.scalar(input))[0]; };
  const auto to_mel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const std::int64_t bands = outputs[0].shape()[1];
  const double step = (to_mel(number(4)) - to_mel(number(3))) / static_cast<double>(bands + 2);
  const auto edge = [&](std::int64_t place) {
    const double hertz =
        700 * (std::pow(10, (to_mel(number(3)) + step * static_cast<double>(place)) / 2595) - 1);
    return std::floor((number(1) + 1) * hertz / number(2));
  };
  Reals result(outputs[0].size());
  for (std::int64_t band = 0; band < bands; ++band) {
    const double low = edge(band);
    const double centre = edge(band + 1);
    const double high = edge(band + 2);
    for (std::int64_t row = 0; row < outputs[0].shape()[0]; ++row) {
      const auto bin = static_cast<double>(row);
      const double slope =
          bin < centre ? (bin - low) / (centre - low) : (high - bin) / (high - centre);
      result[row * bands + band] = bin == centre ? 1 : std::max(slope, 0.0);
    }
  }
  store(std::move(result), outputs[0]);
}

}  // namespace

Operators signal_operators() {
  return {
      {.type = "DFT",
       .inputs = {1, 3},
       .types = first_type,
       .shapes = dft_shape,
       .evaluate = evaluate_dft,
       .shaping_inputs = {1, 2}},
      {.type = "STFT",
       .inputs = {2, 4},
       .types = indexed_type,
       .shapes = stft_shape,
       .evaluate = evaluate_stft,
       .shaping_inputs = {1, 3}},
      {.type = "MelWeightMatrix",
       .inputs = {5},
       .types = stated_type,
       .shapes = mel_shape,
       .evaluate = evaluate_mel,
       .shaping_inputs = {0, 1}},
      window("BlackmanWindow",
             [](const Call&) {
               return std::array{0.42, 0.5, 0.08};
             }),
      window("HammingWindow", hamming_weights),
      window("HannWindow",
             [](const Call&) {
               return std::array{0.5, 0.5, 0.0};
             }),
  };
}

}  // namespace stagewise
