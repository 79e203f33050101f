// The filters that go through a sequence.

#include <algorithm>

#include "graph/base/error.hpp"
#include "libpipeline/text/jinja/access.hpp"
#include "libpipeline/text/jinja/builtins.hpp"
#include "libpipeline/text/jinja/operators.hpp"
#include "libpipeline/text/jinja/printing.hpp"
#include "libpipeline/text/jinja/strings.hpp"

namespace stagewise::text::jinja {
namespace {

Items items_of(const Value& subject) {
  return subject.iterated().items();
}

/// Follows a path such as "function.name" or "calls.0". Without a path it is the item itself.
Value follow_path(Value item, const std::optional<Value>& path,
                  const std::optional<Value>& otherwise = std::nullopt) {
  if (!is_given(path)) {
    return item;
  }
  for (Value key : path->is_string() ? split(path->text(), ".", -1) : Items{*path}) {
    if (key.is_string() && key.is_true() &&
        key.text().view().find_first_not_of("0123456789") == npos) {
      key = apply_filter("int", key, {});
    }
    item = get_item(item, key);
    if (item.is(Kind::Undefined) && is_given(otherwise)) {
      item = *otherwise;
    }
  }
  return item;
}

/// Each item, after the key by which it is compared.
Entries with_keys(const Items& items, const std::optional<Value>& case_sensitive,
                  const std::optional<Value>& path) {
  if (path && path->is_string() && find_bytes(path->text().view(), ",") != npos) {
    fail("several attributes at once are not supported");
  }
  Entries keyed;
  for (const Value& item : items) {
    const Value key = follow_path(item, path);
    const bool ignores_case = key.is_string() && !is_set(case_sensitive);
    keyed.emplace_back(ignores_case ? Value(change_case(key.text(), Case::Lower)) : key, item);
  }
  return keyed;
}

Value sorted_by_key(Entries keyed, bool is_reversed) {
  std::ranges::stable_sort(keyed, [&](const auto& left, const auto& right) {
    return !equal(left.first, right.first) && less(left.first, right.first) != is_reversed;
  });
  Items items;
  for (const auto& entry : keyed) {
    items.push_back(entry.second);
  }
  return Value(std::move(items));
}

Value sort_filter(const Value& subject, const Arguments& arguments) {
  const auto given = arguments.bind({"reverse", "case_sensitive", "attribute"});
  return sorted_by_key(with_keys(items_of(subject), given[1], given[2]), is_set(given[0]));
}

Value dictsort_filter(const Value& subject, const Arguments& arguments) {
  const auto given = arguments.bind({"case_sensitive", "by", "reverse"});
  const std::string_view by = given[1] ? given[1]->text().view() : "key";
  if (by != "key" && by != "value") {
    fail("it sorts only by \"key\" or by \"value\"");
  }
  const Value column = Value::of_integer(by == "key" ? 0 : 1);
  return sorted_by_key(with_keys(pairs_of(subject), given[0], column), is_set(given[2]));
}

Value unique_filter(const Value& subject, const Arguments& arguments) {
  const auto given = arguments.bind({"case_sensitive", "attribute"});
  Entries seen;
  Items items;
  for (const auto& [key, item] : with_keys(items_of(subject), given[0], given[1])) {
    set_entry(seen, key, item);
    if (seen.size() > items.size()) {
      items.push_back(item);
    }
  }
  return Value(std::move(items), Kind::Generator);
}

template <bool is_max>
Value extreme_filter(const Value& subject, const Arguments& arguments) {
  const auto given = arguments.bind({"case_sensitive", "attribute"});
  const Entries keyed = with_keys(items_of(subject), given[0], given[1]);
  const auto found = std::ranges::min_element(keyed, [](const auto& left, const auto& right) {
    return compare(is_max ? ">" : "<", left.first, right.first);
  });
  return found == keyed.end() ? Value() : found->second;
}

Value sum_filter(const Value& subject, const Arguments& arguments) {
  const auto given = arguments.bind({"attribute", "start"});
  Value total = given[1].value_or(Value::of_integer(0));
  for (const Value& item : items_of(subject)) {
    total = calculate("+", total, follow_path(item, given[0]));
  }
  return total;
}

Value join_filter(const Value& subject, const Arguments& arguments) {
  const auto given = arguments.bind({"d", "attribute"});
  Items items = items_of(subject);
  for (Value& item : items) {
    item = to_string(follow_path(item, given[1]));
  }
  return Value(join(items, to_string(given[0].value_or(Value())).text()));
}

Value list_filter(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return Value(items_of(subject));
}

Value items_filter(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return Value(subject.is(Kind::Undefined) ? Items() : pairs_of(subject), Kind::Generator);
}

template <bool is_first>
Value end_filter(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  if (!is_first && subject.is(Kind::Generator)) {
    fail("a generator has no last item; pass it through the filter \"list\"");
  }
  const Value all = subject.iterated();
  if (all.items().empty()) {
    return {};
  }
  return is_first ? all.items().front() : all.items().back();
}

Value reverse_filter(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  if (subject.is_string()) {
    return get_slice(subject, Value::none(), Value::none(), Value::of_integer(-1));
  }
  Items items = items_of(subject);
  std::ranges::reverse(items);
  return Value(std::move(items), subject.is(Kind::Generator) ? Kind::List : Kind::Generator);
}

/// The arguments that are passed on to a filter or a test, whose name is at `index`.
Arguments arguments_after(const Arguments& arguments, std::ptrdiff_t index) {
  return {{arguments.positional.begin() + index + 1, arguments.positional.end()}, arguments.named};
}

Value map_filter(const Value& subject, const Arguments& arguments) {
  // A string's characters are strings, so `map('map', 'map', ...)` could otherwise recurse at will.
  thread_local int depth = 0;
  const Level level(depth, most_nesting, "filters");
  Items items = subject.is_true() ? items_of(subject) : Items();
  for (Value& item : items) {
    if (arguments.positional.empty()) {
      const auto given = arguments.bind({"attribute", "default"}, 1);
      item = follow_path(item, given[0], given[1]);
    } else {
      item =
          apply_filter(arguments.positional[0].text().view(), item, arguments_after(arguments, 0));
    }
  }
  return Value(std::move(items), Kind::Generator);
}

template <bool keeps, bool has_path>
Value select_filter(const Value& subject, const Arguments& arguments) {
  const Items& given = arguments.positional;
  if (has_path && given.empty()) {
    fail("the name of the attribute is missing");
  }
  constexpr std::size_t test = has_path ? 1 : 0;
  Items items;
  for (const Value& item : subject.is_true() ? items_of(subject) : Items()) {
    const Value tested = has_path ? follow_path(item, given[0]) : item;
    const bool passes = given.size() > test ? apply_test(given[test].text().view(), tested,
                                                         arguments_after(arguments, test))
                                            : tested.is_true();
    if (passes == keeps) {
      items.push_back(item);
    }
  }
  return Value(std::move(items), Kind::Generator);
}

}  // namespace

const Builtins& sequence_filters() {
  static const Builtins filters{{"dictsort", dictsort_filter},
                                {"first", end_filter<true>},
                                {"items", items_filter},
                                {"join", join_filter},
                                {"last", end_filter<false>},
                                {"list", list_filter},
                                {"map", map_filter},
                                {"max", extreme_filter<true>},
                                {"min", extreme_filter<false>},
                                {"reject", select_filter<false, false>},
                                {"rejectattr", select_filter<false, true>},
                                {"reverse", reverse_filter},
                                {"select", select_filter<true, false>},
                                {"selectattr", select_filter<true, true>},
                                {"sort", sort_filter},
                                {"sum", sum_filter},
                                {"unique", unique_filter}};
  return filters;
}

}  // namespace stagewise::text::jinja
