#include "libpipeline/serve/base/json_writer.hpp"

#include <openssl/evp.h>

#include <array>
#include <charconv>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "graph/tensor/element_type.hpp"
#include "libpipeline/io/json.hpp"

namespace stagewise::serve {
namespace {

template <typename T>
void append_element(std::string& json, T element) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    code_points_of(element);
    json += io::to_text(element);
  } else if constexpr (std::is_same_v<T, bool>) {
    json += element ? "true" : "false";
  } else if (const Arithmetic<T> number = element; std::isfinite(number)) {
    std::array<char, 32> digits;
    json.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
    // Many readers take -0 for an integer, which has no sign.
    json += number == 0 && std::signbit(number) ? ".0" : "";
  } else {
    json += std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
  }
}

}  // namespace

void append_elements(std::string& json, const Tensor& tensor) {
  json += '[';
  visit_any_type(tensor.type(), [&]<typename T>() {
    for (const T& element : tensor.values<T>()) {
      append_element(json, element);
      json += ',';
    }
  });
  if (tensor.size() > 0) {
    json.pop_back();
  }
  json += ']';
}

std::string base64_of(std::span<const std::byte> bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

}  // namespace stagewise::serve
