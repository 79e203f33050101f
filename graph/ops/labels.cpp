// LabelEncoder, CategoryMapper and OneHotEncoder: looking each element up in a list.

#include <algorithm>
#include <bit>
#include <numeric>
#include <unordered_map>

#include "graph/ops/gather.hpp"
#include "graph/ops/operator.hpp"
#include "graph/tensor/strings.hpp"

namespace stagewise {
namespace {

/// A list in whichever of the attributes PREFIX_tensor, PREFIX_strings, PREFIX_int64s and
/// PREFIX_floats is there; or no tensor.
Tensor listed_under(const Attributes& attributes, const std::string& prefix) {
  if (const auto* const tensor = attributes.find<Tensor>(prefix + "_tensor")) {
    return reshaped(*tensor, {tensor->size()});
  }
  if (const auto* const texts = attributes.find<std::vector<std::string>>(prefix + "_strings")) {
    return string_tensor({std::ssize(*texts)}, *texts);
  }
  if (const auto* const integers = attributes.find<Integers>(prefix + "_int64s")) {
    return Tensor::of({std::ssize(*integers)}, *integers);
  }
  const auto* const floats = attributes.find<std::vector<float>>(prefix + "_floats");
  return floats != nullptr ? Tensor::of({std::ssize(*floats)}, *floats) : Tensor();
}

/// Finds the places of keys in a list. Of equal keys the last counts, and NaN equals NaN.
class KeyIndex {
 public:
  explicit KeyIndex(Tensor keys) : keys_(std::move(keys)) {
    if (!keys_) {
      fail("its list of keys is missing");
    }
    std::int64_t place = 0;
    for_each_key(keys_, *this, [&](auto& places, auto key) { places[key] = place++; });
  }

  const Tensor& keys() const { return keys_; }

  /// `take_fill` for an element that is no key.
  Integers places_of(const Tensor& elements) const {
    Integers found;
    for_each_key(elements, *this, [&](const auto& places, auto key) {
      const auto entry = places.find(key);
      found.push_back(entry != places.end() ? entry->second : take_fill);
    });
    return found;
  }

  void require_kind(const Call& call) const {
    if ((call.type(0) == ElementType::String) != (keys_.type() == ElementType::String)) {
      fail("input 0 is {}, but its keys are {}", name_of(call.type(0)), name_of(keys_.type()));
    }
  }

 private:
  static void for_each_key(const Tensor& elements, auto& index, const auto& visit) {
    if (index.keys_.type() == ElementType::String) {
      std::ranges::for_each(strings_in(elements), [&](auto text) { visit(index.texts_, text); });
    } else if (kind_of(index.keys_.type()) != NumberKind::Floating) {
      std::ranges::for_each(to_vector<std::int64_t>(elements),
                            [&](auto one) { visit(index.numbers_, one); });
    } else {
      for (const double value : to_vector<double>(elements)) {
        // Adding 0 makes both zeros one.
        visit(index.numbers_, std::isnan(value) ? -1 : std::bit_cast<std::int64_t>(value + 0.0));
      }
    }
  }

  Tensor keys_;
  std::unordered_map<std::string_view, std::int64_t> texts_;
  std::unordered_map<std::int64_t, std::int64_t> numbers_;
};

/// From keys to values, with a default for what is no key.
struct Mapping {
  Mapping(const Attributes& attributes, Tensor keys, Tensor mapped_to)
      : index(std::move(keys)), values(std::move(mapped_to)) {
    if (!values || values.size() != index.keys().size()) {
      fail("it needs a value for each of its {} keys", index.keys().size());
    }
    const auto* const text = attributes.find<std::string>("default_string");
    const auto* const stated = attributes.find<Tensor>("default_tensor");
    otherwise = stated != nullptr ? *stated
                : values.type() == ElementType::String
                    ? string_tensor({}, {text != nullptr ? *text : "_Unused"})
                : kind_of(values.type()) == NumberKind::Floating
                    ? Tensor::of<float>({}, {attributes.number("default_float", -0.0F)})
                    : Tensor::of<std::int64_t>({}, {attributes.integer("default_int64", -1)});
    otherwise = converted(reshaped(otherwise, {}), values.type());
  }

  KeyIndex index;
  Tensor values;
  Tensor otherwise;
};

/// `CategoryMapper`, and `LabelEncoder` in opset 1, go either way between strings and integers.
template <bool FromStrings>
struct MappingFor : Mapping {
  explicit MappingFor(const Attributes& attributes) : Mapping(read(attributes)) {}

  static Mapping read(const Attributes& attributes) {
    if (!attributes.has("cats_strings") && !attributes.has("classes_strings")) {
      return {attributes, listed_under(attributes, "keys"), listed_under(attributes, "values")};
    }
    const Tensor texts =
        listed_under(attributes, attributes.has("cats_strings") ? "cats" : "classes");
    Integers numbers(texts.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    numbers = attributes.integers("cats_int64s", numbers);
    const Tensor integers = Tensor::of({std::ssize(numbers)}, numbers);
    return {attributes, FromStrings ? texts : integers, FromStrings ? integers : texts};
  }
};

std::shared_ptr<const Mapping> mapping_of(const Call& call) {
  if (call.type(0) == ElementType::String) {
    return call.attributes().parsed<MappingFor<true>>();
  }
  return call.attributes().parsed<MappingFor<false>>();
}

Types mapped_type(const Call& call) {
  mapping_of(call)->index.require_kind(call);
  return {mapping_of(call)->values.type()};
}

void evaluate_mapping(const Call& call, Outputs outputs) {
  const auto mapping = mapping_of(call);
  copy_bytes(take(mapping->values, 0, mapping->index.places_of(call.value(0)), mapping->otherwise),
             outputs[0]);
}

struct Categories : KeyIndex {
  explicit Categories(const Attributes& attributes) : KeyIndex(listed_under(attributes, "cats")) {}
};

Types categories_type(const Call& call) {
  call.attributes().parsed<Categories>()->require_kind(call);
  return {ElementType::Float32};
}

Shapes categories_shape(const Call& call) {
  return {concatenated(call.shape(0), call.attributes().parsed<Categories>()->keys().shape())};
}

void evaluate_categories(const Call& call, Outputs outputs) {
  const Integers places = call.attributes().parsed<Categories>()->places_of(call.value(0));
  const std::span<float> marks = outputs[0].values<float>();
  std::ranges::fill(marks, 0);
  for (std::size_t at = 0; at < places.size(); ++at) {
    if (places[at] != take_fill) {
      marks[at * outputs[0].shape().back() + places[at]] = 1;
    } else if (!call.attributes().flag("zeros", true)) {
      fail("{} is none of its categories",
           quote(strings_in(converted(call.value(0), ElementType::String))[at]));
    }
  }
}

}  // namespace

Operators labels_operators() {
  return {{.type = "ai.onnx.ml.CategoryMapper", .types = mapped_type, .evaluate = evaluate_mapping},
          {.type = "ai.onnx.ml.LabelEncoder", .types = mapped_type, .evaluate = evaluate_mapping},
          {.type = "ai.onnx.ml.OneHotEncoder",
           .types = categories_type,
           .shapes = categories_shape,
           .evaluate = evaluate_categories}};
}

}  // namespace stagewise
