#include "libpipeline/io/json_request.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "graph/base/limits.hpp"
#include "graph/base/text.hpp"
#include "graph/tensor/strings.hpp"
#include "libpipeline/io/input_file.hpp"

namespace stagewise::io {
namespace {

using JsonValue = nlohmann::json;
using JsonValues = std::vector<const JsonValue*>;

[[noreturn]] void refuse_element(const JsonValue& value, ElementType type) {
  fail("{} is not a value of {}",
       value.is_structured() ? "an " + std::string(value.type_name()) : abridged(value.dump(), 40),
       name_of(type));
}

/// A single text or row stands for a batch of one.
Shape with_leading_axes(Shape shape, const TensorInfo& input) {
  if (input.shape && input.shape->size() > shape.size()) {
    shape.insert(shape.begin(), input.shape->size() - shape.size(), 1);
  }
  return shape;
}

/// The elements of nested lists, in order. It appends the lists' sizes to `shape`.
JsonValues flatten_lists(const JsonValue& value, Shape& shape) {
  JsonValues level{&value};
  while (!level.empty() && level[0]->is_array()) {
    if (std::ssize(shape) == limits::tensor_rank) {
      fail("its lists are nested more than {} deep", limits::tensor_rank);
    }
    shape.push_back(std::ssize(*level[0]));
    JsonValues below;
    for (const JsonValue* const list : level) {
      if (!list->is_array() || std::ssize(*list) != shape.back()) {
        fail("its lists along axis {} differ in length", shape.size() - 1);
      }
      for (const JsonValue& item : *list) {
        below.push_back(&item);
      }
    }
    level = std::move(below);
  }
  return level;
}

/// JSON has no numbers for NaN and the infinities, which are spelled as in results.
double real_of(const JsonValue& value, ElementType type) {
  if (value.is_number()) {
    return value.get<double>();
  }
  if (value != "NaN" && value != "Infinity" && value != "-Infinity") {
    refuse_element(value, type);
  }
  return value == "NaN" ? std::nan("") : value == "Infinity" ? HUGE_VAL : -HUGE_VAL;
}

/// Data frames write whole numbers as 3.0, which is taken as long as a double holds it exactly.
template <typename Integer>
Integer integer_of(const JsonValue& value, ElementType type) {
  if (value.is_number_unsigned() && std::in_range<Integer>(value.get<std::uint64_t>())) {
    return value.get<Integer>();
  }
  const double real = value.is_number() && !value.is_number_unsigned() ? value.get<double>() : 0.5;
  const bool is_exact =
      value.is_number_integer() ? !value.is_number_unsigned() : std::abs(real) < 0x1p53;
  if (!is_exact || real != std::floor(real) || (std::is_unsigned_v<Integer> && real < 0)) {
    refuse_element(value, type);
  }
  return value.get<Integer>();
}

Tensor tensor_from_json(const JsonValue& value, const TensorInfo& input) {
  Shape shape;
  const JsonValues elements = flatten_lists(value, shape);
  shape = with_leading_axes(std::move(shape), input);
  const ElementType type = input.type;
  const auto tensor_by = [&]<typename T>(T (*read)(const JsonValue&, ElementType)) {
    const auto values = mapped(elements, [&](const JsonValue* item) { return read(*item, type); });
    return convert_within_kind(Tensor::of<T>(shape, values), type);
  };
  if (type == ElementType::String) {
    return tensor_by(+[](const JsonValue& item, ElementType wanted) -> std::string_view {
      if (!item.is_string()) {
        refuse_element(item, wanted);
      }
      return item.get_ref<const std::string&>();
    });
  }
  if (type == ElementType::Bool) {
    return tensor_by(+[](const JsonValue& item, ElementType wanted) {
      if (!item.is_boolean()) {
        refuse_element(item, wanted);
      }
      return item.get<bool>();
    });
  }
  return kind_of(type) == NumberKind::Floating ? tensor_by(real_of)
         : type == ElementType::UInt64         ? tensor_by(integer_of<std::uint64_t>)
                                               : tensor_by(integer_of<std::int64_t>);
}

Tensor input_from_json(const JsonValue& value, const TensorInfo& input) {
  return within("input", input.name, [&] {
    if (!input.is_sequence) {
      return tensor_from_json(value, input);
    }
    if (!value.is_array()) {
      fail("a sequence must be a list of its items");
    }
    const auto read_item = [&](const JsonValue& item) {
      return tensor_from_json(item, {input.name, input.type});
    };
    return Tensor::sequence(input.type, mapped(value, read_item));
  });
}

JsonValue parse_json_line(std::string_view line) try {
  return JsonValue::parse(line);
} catch (const JsonValue::parse_error& error) {
  const std::string_view rest = line.substr(std::min(error.byte - 1, line.size()));
  fail("it is not valid JSON, at byte {}; {}", error.byte,
       rest.starts_with("NaN") || rest.starts_with("Infinity")
           ? "write NaN and the infinities as strings"
           : "each line must hold one whole value");
} catch (const JsonValue::out_of_range&) {
  fail("it has a number that is too large for float64");
}

}  // namespace

Tensors decode_json_request(std::string_view line, const Signature& signature,
                            const std::vector<TensorInfo>& wanted) {
  const JsonValue record = parse_json_line(line);
  if (!record.is_object()) {
    if (wanted.size() != 1) {
      fail("it must be an object with the keys {}", quote_names(wanted));
    }
    return {{wanted[0].name, input_from_json(record, wanted[0])}};
  }
  Tensors request;
  for (auto field = record.begin(); field != record.end(); ++field) {
    const TensorInfo* const input = signature.find_input(field.key());
    if (input == nullptr && !signature.optional_inputs.empty()) {
      // Only then can a misspelt key go unnoticed.
      warn_once("keys of JSON Lines that name no input are ignored; the optional inputs are " +
                quote_names(signature.optional_inputs));
    } else if (input != nullptr && !field->is_null()) {
      request[input->name] = input_from_json(*field, *input);
    }
  }
  return request;
}

Tensor text_for(const std::string& text, const TensorInfo& input) {
  return string_tensor(with_leading_axes({}, input), {text});
}

}  // namespace stagewise::io
