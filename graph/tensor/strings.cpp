#include "graph/tensor/strings.hpp"

#include <algorithm>
#include <charconv>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"

namespace stagewise {
namespace {

/// With the fewest digits that give the number back, as in ONNX's own cases.
template <typename Number>
std::string spelled(Number value) {
  if constexpr (std::is_integral_v<Number>) {
    return std::to_string(value);
  } else {
    return std::isnan(value)   ? "NaN"
           : std::isinf(value) ? (value < 0 ? "-INF" : "INF")
                               : fmt::format("{}", value);
  }
}

/// Long doubles hold every value of every type.
long double number_spelled_by(std::string_view text) {
  std::string_view digits = trimmed(text);
  digits.remove_prefix(digits.starts_with('+') ? 1 : 0);
  long double number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || end != digits.end()) {
    fail("the string {} is not a number", quote(text));
  }
  return number;
}

}  // namespace

void set_string(Tensor& tensor, std::int64_t position, std::string text) {
  tensor.values<std::string_view>()[position] =
      storage_of(tensor).texts->emplace_back(std::move(text));
}

Tensor string_tensor(Shape shape, const std::vector<std::string>& texts) {
  return Tensor::of(std::move(shape), std::vector<std::string_view>(texts.begin(), texts.end()));
}

Tensor self_contained(const Tensor& tensor) {
  return tensor.type() == ElementType::String ? tensor.clone() : tensor;
}

std::int64_t total_bytes(const Tensor& tensor) {
  if (tensor.items() != nullptr) {
    return sum_of<std::int64_t>(*tensor.items(), total_bytes);
  }
  const auto length_of = [](std::string_view text) { return std::ssize(text); };
  const bool has_text = tensor.type() == ElementType::String;
  return std::ssize(tensor.bytes()) +
         (has_text ? sum_of<std::int64_t>(strings_in(tensor), length_of) : 0);
}

void convert_strings(const Tensor& source, Tensor& target) {
  if (source.type() == target.type()) {
    copy_bytes(source, target);
  } else if (source.type() == ElementType::String) {
    visit_type(target.type(), [&]<typename T>() {
      std::ranges::transform(strings_in(source), target.values<T>().begin(),
                             [](auto text) { return convert_number<T>(number_spelled_by(text)); });
    });
  } else {
    visit_type(source.type(), [&]<typename T>() {
      for (std::int64_t at = 0; at < source.size(); ++at) {
        set_string(target, at, spelled<Arithmetic<T>>(source.values<T>()[at]));
      }
    });
  }
}

}  // namespace stagewise
