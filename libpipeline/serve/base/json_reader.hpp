#pragma once

#include <stagewise/tensor.hpp>

#include "graph/base/non_copyable.hpp"
#include "libpipeline/io/json.hpp"

/// Reading the JSON of requests, within the limits on its depth and on its number of values.
namespace stagewise::serve {

using io::Json;

/// Throws a `Refusal` for text that is not JSON. An empty text is an empty object.
Json parse_json(std::string_view text);

/// JSON whose lists under the key `data` of a tensor stay text, until their type is known.
class TensorJson : NonCopyable {
 public:
  explicit TensorJson(std::string_view text);

  const Json& json() const { return json_; }

  /// `data` is such a list, flat or nested as the shape says. NaN and Infinity are numbers here, as
  /// they are to Triton. Throws for an element that the type cannot hold.
  Tensor read_tensor(const Json& data, ElementType type, const Shape& shape) const;

 private:
  /// With the padding that the parser may read.
  std::string text_;
  std::vector<std::string_view> lists_;
  Json json_;
};

}  // namespace stagewise::serve
