// The methods of strings, dicts and lists.

#include <algorithm>

#include "graph/base/error.hpp"
#include "libpipeline/text/jinja/builtins.hpp"
#include "libpipeline/text/jinja/operators.hpp"
#include "libpipeline/text/jinja/strings.hpp"

namespace stagewise::text::jinja {
namespace {

template <Sides sides>
Value strip_method(const Value& self, const Arguments& arguments) {
  return Value(strip(self.plain_text(), arguments.bind({"chars"})[0], sides));
}

template <Case wanted>
Value case_method(const Value& self, const Arguments& arguments) {
  arguments.bind({});
  return Value(change_case(self.plain_text(), wanted));
}

template <Sides side>
Value split_method(const Value& self, const Arguments& arguments) {
  const auto given = arguments.bind({"sep", "maxsplit"});
  const std::int64_t most = given[1] ? given[1]->integer() : -1;
  if (is_given(given[0])) {
    const auto method = side == Sides::Left ? split : split_from_right;
    return Value(method(self.plain_text(), given[0]->text().view(), most));
  }
  if (side == Sides::Right && most >= 0) {
    fail("a limit without a separator is not supported");
  }
  return Value(split_at_space(self.plain_text(), most));
}

bool has_affix(std::string_view text, std::string_view affix, Sides side) {
  spend_on_bytes(affix.size());
  return side == Sides::Left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Sides side>
Value has_affix_method(const Value& self, const Arguments& arguments) {
  const Value wanted = *arguments.bind({"affix"}, 1)[0];
  const auto matches = [&](const Value& affix) {
    return has_affix(self.text().view(), affix.text().view(), side);
  };
  return Value::of_bool(wanted.is(Kind::Tuple) ? std::ranges::any_of(wanted.items(), matches)
                                               : matches(wanted));
}

template <Sides side>
Value remove_affix_method(const Value& self, const Arguments& arguments) {
  const Value affix = *arguments.bind({"affix"}, 1)[0];
  const Text& text = self.plain_text();
  const std::size_t size =
      has_affix(text.view(), affix.text().view(), side) ? affix.text().size() : 0;
  return Value(side == Sides::Left ? text.part(size) : text.part(0, text.size() - size));
}

Value replace_method(const Value& self, const Arguments& arguments) {
  const auto given = arguments.bind({"old", "new", "count"}, 2);
  return Value(replace(self.plain_text(), given[0]->text().view(), given[1]->text(),
                       given[2] ? given[2]->integer() : -1));
}

Value find_text_method(const Value& self, const Arguments& arguments) {
  const std::string_view text = self.text().view();
  const std::size_t place = find_bytes(text, arguments.bind({"sub"}, 1)[0]->text().view());
  return Value::of_integer(
      place == npos ? -1 : static_cast<std::int64_t>(count_characters(text.substr(0, place))));
}

Value count_text_method(const Value& self, const Arguments& arguments) {
  const Value wanted = *arguments.bind({"sub"}, 1)[0];
  return Value::of_integer(wanted.text().empty()
                               ? self.length() + 1
                               : std::ssize(split(self.text(), wanted.text().view(), -1)) - 1);
}

Value splitlines_method(const Value& self, const Arguments& arguments) {
  return Value(split_lines(self.plain_text(), is_set(arguments.bind({"keepends"})[0])));
}

Value join_method(const Value& self, const Arguments& arguments) {
  return Value(join(arguments.bind({"iterable"}, 1)[0]->iterated().items(), self.plain_text()));
}

Value format_method(const Value& self, const Arguments& arguments) {
  return Value(format_braces(self.plain_text(), arguments));
}

Value get_method(const Value& self, const Arguments& arguments) {
  const auto given = arguments.bind({"key", "default"}, 1);
  const Value* const found = find_entry(self.entries(), *given[0]);
  return found != nullptr ? *found : given[1].value_or(Value::none());
}

Value items_method(const Value& self, const Arguments& arguments) {
  arguments.bind({});
  return Value(pairs_of(self), Kind::View);
}

template <Value Entries::value_type::*member>
Value view_method(const Value& self, const Arguments& arguments) {
  arguments.bind({});
  Items items;
  for (const auto& entry : self.entries()) {
    items.push_back(entry.*member);
  }
  return Value(std::move(items), Kind::View);
}

Value index_method(const Value& self, const Arguments& arguments) {
  const Value wanted = *arguments.bind({"value"}, 1)[0];
  const auto found =
      std::ranges::find_if(self.items(), [&](const Value& item) { return equal(item, wanted); });
  if (found == self.items().end()) {
    fail("the value is not in the list");
  }
  return Value::of_integer(found - self.items().begin());
}

Value count_method(const Value& self, const Arguments& arguments) {
  const Value wanted = *arguments.bind({"value"}, 1)[0];
  return Value::of_integer(
      std::ranges::count_if(self.items(), [&](const Value& item) { return equal(item, wanted); }));
}

/// All the methods that Python has for a type. Those that we lack must still count as defined.
struct Methods {
  Builtins supported;
  std::string_view lacking;
  std::string_view mutating;
};

const Methods* methods_of(const Value& object) {
  static const Methods of_string{
      {{"capitalize", case_method<Case::Capitalized>},
       {"count", count_text_method},
       {"endswith", has_affix_method<Sides::Right>},
       {"find", find_text_method},
       {"format", format_method},
       {"join", join_method},
       {"lower", case_method<Case::Lower>},
       {"lstrip", strip_method<Sides::Left>},
       {"removeprefix", remove_affix_method<Sides::Left>},
       {"removesuffix", remove_affix_method<Sides::Right>},
       {"replace", replace_method},
       {"rsplit", split_method<Sides::Right>},
       {"rstrip", strip_method<Sides::Right>},
       {"split", split_method<Sides::Left>},
       {"splitlines", splitlines_method},
       {"startswith", has_affix_method<Sides::Left>},
       {"strip", strip_method<Sides::Both>},
       {"title", case_method<Case::Title>},
       {"upper", case_method<Case::Upper>}},
      "casefold center encode expandtabs format_map index isalnum isalpha isascii isdecimal "
      "isdigit isidentifier islower isnumeric isprintable isspace istitle isupper ljust maketrans "
      "partition rfind rindex rjust rpartition swapcase translate zfill"};
  static const Methods of_dict{{{"get", get_method},
                                {"items", items_method},
                                {"keys", view_method<&Entries::value_type::first>},
                                {"values", view_method<&Entries::value_type::second>}},
                               "copy fromkeys",
                               "clear pop popitem setdefault update"};
  static const Methods of_tuple{{{"count", count_method}, {"index", index_method}}};
  static const Methods of_list{of_tuple.supported, "copy",
                               "append clear extend insert pop remove reverse sort"};
  if (object.is_indexed()) {
    return object.is(Kind::List) ? &of_list : &of_tuple;
  }
  if (object.is_string()) {
    return &of_string;
  }
  return object.is(Kind::Dict) ? &of_dict : nullptr;
}

}  // namespace

Items pairs_of(const Value& dict) {
  if (!dict.is(Kind::Dict)) {
    fail("expected a dict, but got {}", dict.description());
  }
  Items pairs;
  for (const auto& [key, value] : dict.entries()) {
    pairs.emplace_back(Items{key, value}, Kind::Tuple);
  }
  return pairs;
}

std::optional<Value> find_method(const Value& object, const Value& key) {
  const Methods* const methods = methods_of(object);
  if (methods == nullptr) {
    return std::nullopt;
  }
  const std::string_view name = key.text().view();
  if (const auto found = methods->supported.find(name); found != methods->supported.end()) {
    const auto call = [object, method = &*found](const Arguments& arguments) {
      return within("method", method->first, [&] { return method->second(object, arguments); });
    };
    return Value::of_function(call, object);
  }
  if (is_among(name, methods->lacking)) {
    return Value::of_function([key](const Arguments&) -> Value {
      fail("the method {} is not supported", quote(key.text().view()));
    });
  }
  return is_among(name, methods->mutating) ? std::optional(Value::undefined(key)) : std::nullopt;
}

}  // namespace stagewise::text::jinja
