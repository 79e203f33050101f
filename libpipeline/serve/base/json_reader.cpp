#include "libpipeline/serve/base/json_reader.hpp"

#include <simdjson.h>

#include <utility>

#include "graph/base/text.hpp"
#include "graph/tensor/shape.hpp"
#include "graph/tensor/strings.hpp"
#include "libpipeline/serve/base/limits.hpp"
#include "libpipeline/serve/base/refusal.hpp"

namespace stagewise::serve {
namespace {

namespace ondemand = simdjson::ondemand;

std::string padded(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  text = trimmed(text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
  std::string copy;
  copy.reserve(text.size() + simdjson::SIMDJSON_PADDING);
  return copy.append(text).append(simdjson::SIMDJSON_PADDING, ' ');
}

/// Calls `read` with the document in `text`, after which the padding must lie.
void with_document(std::string_view text, const auto& read) try {
  ondemand::parser parser;
  ondemand::document document =
      parser.iterate(text.data(), text.size(), text.size() + simdjson::SIMDJSON_PADDING);
  read(document);
  if (document.current_location().error() != simdjson::OUT_OF_BOUNDS) {
    fail("the body is not valid JSON: there is more after its end");
  }
} catch (const simdjson::simdjson_error& error) {
  fail("the body is not valid JSON: {}", error.what());
}

/// Turns the parser's values into a tree.
class TreeReader {
 public:
  /// Given `lists`, the tensors' data goes there. The tree then has its place, as the subtype of a
  /// binary value, which no text can give.
  explicit TreeReader(std::vector<std::string_view>* lists) : lists_(lists) {}

  Json read_padded(std::string_view text) {
    text.remove_suffix(simdjson::SIMDJSON_PADDING);
    Json json = Json::object();
    if (!text.empty() && !text.starts_with('{')) {
      fail("the body is not a JSON object");
    }
    if (!text.empty()) {
      with_document(text, [&](ondemand::document& all) { json = read(all.get_value(), 1); });
    }
    return json;
  }

 private:
  Json read(ondemand::value value, int depth) {
    if (++values_ > most_values) {
      refuse(Status::TooLarge, "the JSON has more than {} values", most_values);
    }
    if (depth > most_json_depth) {
      fail("the JSON is nested more than {} deep", most_json_depth);
    }
    switch (value.type().value()) {
      case ondemand::json_type::object:
        return read_object(value.get_object(), depth);
      case ondemand::json_type::array: {
        Json list = Json::array();
        for (ondemand::value item : value.get_array()) {
          list.push_back(read(item, depth + 1));
        }
        return list;
      }
      case ondemand::json_type::string:
        return value.get_string().value();
      case ondemand::json_type::boolean:
        return value.get_bool().value();
      case ondemand::json_type::number: {
        const ondemand::number number = value.get_number();
        return number.is_double()  ? Json(number.get_double())
               : number.is_int64() ? Json(number.get_int64())
                                   : Json(number.get_uint64());
      }
      case ondemand::json_type::null:
        break;
    }
    if (trimmed(value.raw_json_token()) != "null") {
      throw simdjson::simdjson_error(simdjson::N_ATOM_ERROR);
    }
    return nullptr;
  }

  Json read_object(ondemand::object fields, int depth) {
    // The request, its list of inputs, and one of those.
    constexpr int depth_of_tensors = 3;
    Json object = Json::object();
    for (ondemand::field field : fields) {
      const std::string key(field.unescaped_key().value());
      if (object.contains(key)) {
        fail("the JSON has the key {} twice in one object", quote(key));
      }
      if (object.size() == most_keys_an_object) {
        refuse(Status::TooLarge, "the JSON has more than {} keys in one object", object.size());
      }
      if (lists_ != nullptr && depth == depth_of_tensors && key == "data" &&
          field.value().type() == ondemand::json_type::array) {
        object[key] = Json::binary({}, lists_->size());
        lists_->push_back(ondemand::array(field.value()).raw_json());
      } else {
        object[key] = read(field.value(), depth + 1);
      }
    }
    return object;
  }

  std::vector<std::string_view>* lists_;
  std::int64_t values_ = 0;
};

/// The three words that JSON lacks, and that Python's and Triton's writers use.
std::optional<double> non_finite_in(std::string_view token) {
  if (!token.starts_with('N') && !token.starts_with('I') && !token.starts_with("-I")) {
    return std::nullopt;
  }
  static const std::map<std::string_view, double> words{
      {"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};
  const auto found = words.find(trimmed(token));
  return found != words.end() ? std::optional(found->second) : std::nullopt;
}

/// Nothing if a `T` cannot hold the value.
template <typename T>
std::optional<T> element_from(ondemand::value& value, std::string_view token) {
  if constexpr (std::is_same_v<T, std::string_view> || std::is_same_v<T, bool>) {
    T element{};
    return value.get(element) == simdjson::SUCCESS ? std::optional(element) : std::nullopt;
  } else if constexpr (std::is_integral_v<T>) {
    std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t> number = 0;
    return value.get(number) == simdjson::SUCCESS && std::in_range<T>(number)
               ? std::optional(static_cast<T>(number))
               : std::nullopt;
  } else {
    if (const std::optional<double> word = non_finite_in(token)) {
      return convert_number<T>(*word);
    }
    double number = 0;
    const bool is_number = value.get(number) == simdjson::SUCCESS;
    const T element = convert_number<T>(number);
    return is_number && std::isfinite(static_cast<Arithmetic<T>>(element)) ? std::optional(element)
                                                                           : std::nullopt;
  }
}

/// Fills a tensor from a list.
template <typename T>
class ElementReader {
 public:
  explicit ElementReader(Tensor& tensor) : tensor_(tensor), elements_(tensor.values<T>()) {}

  void read_all(ondemand::array list) {
    read(list, 0);
    if (count_ != tensor_.size()) {
      fail("the data has {} elements, but the shape {} has {}", count_, to_string(tensor_.shape()),
           tensor_.size());
    }
  }

 private:
  void read(ondemand::array list, std::size_t axis) {
    const Shape& shape = tensor_.shape();
    std::int64_t items = 0;
    std::int64_t lists = 0;
    for (ondemand::value item : list) {
      const std::string_view token = item.raw_json_token();
      ++items;
      if (!token.starts_with('[')) {
        add(item, token);
      } else if (++lists; axis + 1 < shape.size()) {
        read(item.get_array(), axis + 1);
      } else {
        fail("the data is nested deeper than the shape {}", to_string(shape));
      }
    }
    const bool is_flat = axis == 0 && lists == 0;
    if (!is_flat && (items != shape[axis] || lists != (axis + 1 < shape.size() ? items : 0))) {
      fail("the data is neither flat nor nested as the shape {} is", to_string(shape));
    }
  }

  void add(ondemand::value& item, std::string_view token) {
    const std::optional<T> element = element_from<T>(item, token);
    if (!element) {
      fail("element {} is {}, which is no {}", count_, trimmed(token), name_of(tensor_.type()));
    }
    if (count_ < tensor_.size()) {
      if constexpr (std::is_same_v<T, std::string_view>) {
        set_string(tensor_, count_, std::string(*element));
      } else {
        elements_[count_] = *element;
      }
    }
    ++count_;
  }

  Tensor& tensor_;
  std::span<T> elements_;
  std::int64_t count_ = 0;
};

}  // namespace

Json parse_json(std::string_view text) {
  return TreeReader(nullptr).read_padded(padded(text));
}

TensorJson::TensorJson(std::string_view text)
    : text_(padded(text)), json_(TreeReader(&lists_).read_padded(text_)) {}

Tensor TensorJson::read_tensor(const Json& data, ElementType type, const Shape& shape) const {
  if (!data.is_binary()) {
    fail("its data must be a list");
  }
  std::string_view list = lists_.at(data.get_binary().subtype());
  list = list.substr(0, list.rfind(']') + 1);
  // Checked first, so that a shape alone cannot take memory.
  if (const std::int64_t count = element_count(shape); count > std::ssize(list)) {
    fail("the data has far fewer than the {} elements of the shape {}", count, to_string(shape));
  }
  Tensor tensor = allocate_tensor(type, shape);
  with_document(list, [&](ondemand::document& document) {
    visit_any_type(type,
                   [&]<typename T>() { ElementReader<T>(tensor).read_all(document.get_array()); });
  });
  return tensor;
}

}  // namespace stagewise::serve
