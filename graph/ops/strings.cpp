// StringConcat, StringSplit and StringNormalizer.

#include "graph/ops/strings.hpp"

#include <algorithm>
#include <set>

#include "graph/base/text.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/tensor/strings.hpp"

namespace stagewise {
namespace {

void evaluate_string_concat(const Call& call, Outputs outputs) {
  std::int64_t next = 0;
  for_string_pairs(call, [&](std::string_view one, std::string_view other) {
    set_string(outputs[0], next++, std::string(one).append(other));
  });
}

/// Without a delimiter, any run of spaces is one, and those at the ends do not count.
std::vector<std::string_view> split_string(std::string_view text, std::string_view delimiter,
                                           std::int64_t most_splits) {
  std::vector<std::string_view> parts;
  const auto skip_spaces = [&] {
    text.remove_prefix(delimiter.empty() ? std::min(text.find_first_not_of(' '), text.size()) : 0);
  };
  text = delimiter.empty() ? text.substr(0, text.find_last_not_of(' ') + 1) : text;
  skip_spaces();
  for (bool goes_on = !text.empty(); goes_on; skip_spaces()) {
    const std::size_t end = std::ssize(parts) == most_splits
                                ? std::string_view::npos
                                : text.find(delimiter.empty() ? " " : delimiter);
    parts.push_back(text.substr(0, end));
    goes_on = end != std::string_view::npos;
    text.remove_prefix(goes_on ? end + delimiter.size() : 0);
  }
  return parts;
}

std::vector<Tensor> produce_string_split(const Call& call, const RunBody& /*run_body*/) {
  const auto* const delimiter = call.attributes().find<std::string>("delimiter");
  const auto lists = mapped(strings_in(call.value(0)), [&](std::string_view text) {
    return split_string(text, delimiter != nullptr ? std::string_view(*delimiter) : "",
                        call.attributes().integer("maxsplit", -1));
  });
  const auto counts = mapped<std::int64_t>(lists, [](const auto& list) { return list.size(); });
  return {padded_lists(call.shape(0), lists, ""), Tensor::of(call.shape(0), counts)};
}

Shapes normalised_strings_shape(const Call& call) {
  call.require_rank(0, 1, 2);
  if (call.rank(0) == 2) {
    call.require_shape(0, {1, free_size});
  }
  return {call.rank(0) == 2 ? Shape{1, free_size} : Shape{free_size}};
}

/// Cases are Unicode's, whatever the locale. Where no string is left, the result is an empty one.
std::vector<Tensor> produce_normalised_strings(const Call& call, const RunBody& /*run_body*/) {
  const Attributes& attributes = call.attributes();
  const std::string_view action =
      attributes.choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  const auto key_of = [is_exact = attributes.flag("is_case_sensitive")](std::string_view text) {
    return is_exact ? std::string(text) : in_case(text, false);
  };
  const auto listed = mapped(attributes.texts("stopwords"), key_of);
  const std::set stop_words(listed.begin(), listed.end());
  std::vector<std::string> kept;
  for (const std::string_view text : strings_in(call.value(0))) {
    if (stop_words.empty() || !stop_words.contains(key_of(text))) {
      kept.push_back(action == "NONE" ? std::string(text) : in_case(text, action == "UPPER"));
    }
  }
  kept.resize(std::max<std::size_t>(kept.size(), 1));
  Shape shape = call.shape(0);
  shape.back() = std::ssize(kept);
  return {string_tensor(shape, kept)};
}

}  // namespace

Types string_type(const Call& call) {
  if (call.type(0) != ElementType::String) {
    fail("input 0 is {}, but must be string", name_of(call.type(0)));
  }
  return same_type(call);
}

Tensor padded_lists(Shape shape, const std::vector<std::vector<std::string_view>>& lists,
                    std::string_view padding) {
  std::int64_t longest = 0;
  for (const auto& list : lists) {
    longest = std::max(longest, std::ssize(list));
  }
  shape.push_back(longest);
  Tensor result = allocate_tensor(ElementType::String, shape);
  auto next = result.values<std::string_view>().begin();
  for (const auto& list : lists) {
    next = std::fill_n(std::ranges::copy(list, next).out, longest - std::ssize(list), padding);
  }
  return result;
}

Operators strings_operators() {
  const auto split_types = [](const Call& call) {
    return Types{string_type(call)[0], ElementType::Int64};
  };
  const auto split_shapes = [](const Call& call) {
    return Shapes{concatenated(call.shape(0), Shape{free_size}), call.shape(0)};
  };
  return {
      {.type = "StringConcat",
       .inputs = {2},
       .types = string_type,
       .shapes = broadcast_shape,
       .evaluate = evaluate_string_concat},
      {.type = "StringNormalizer",
       .types = string_type,
       .shapes = normalised_strings_shape,
       .produce = produce_normalised_strings},
      {.type = "StringSplit",
       .outputs = {1, 2},
       .types = split_types,
       .shapes = split_shapes,
       .produce = produce_string_split},
  };
}

}  // namespace stagewise
