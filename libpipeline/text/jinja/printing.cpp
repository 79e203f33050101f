#include "libpipeline/text/jinja/printing.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "graph/base/error.hpp"
#include "libpipeline/text/jinja/operators.hpp"

namespace stagewise::text::jinja {
namespace {

/// `escape` gives the replacement of a character, or an empty string for one that stays.
void append_escaped(Text& out, const Text& text, const auto& escape) {
  std::size_t copied = 0;
  for (std::size_t place = 0; place < text.size();) {
    const Character next = character_at(text.view(), place);
    if (const std::string replacement = escape(next.code); !replacement.empty()) {
      out.append(text, copied, place);
      out.append(replacement, text.is_literal(place));
      copied = next.end;
    }
    place = next.end;
  }
  out.append(text, copied);
}

/// The escapes that Python and JSON share.
std::string short_escape(std::uint32_t code, char quote_mark) {
  if (code == '\\' || code == static_cast<std::uint32_t>(quote_mark)) {
    return {'\\', static_cast<char>(code)};
  }
  const std::size_t index = std::u32string_view(U"\n\r\t").find(code);
  return index == npos ? std::string() : std::string{'\\', "nrt"[index]};
}

std::string python_escape(std::uint32_t code, char quote_mark) {
  std::string escape = short_escape(code, quote_mark);
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  // The separators and the "other" categories come last, but for that of unassigned code points.
  const bool is_printable =
      code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
  if (!escape.empty() || is_printable) {
    return escape;
  }
  if (code > 0xffff) {
    return fmt::format("\\U{:08x}", code);
  }
  return code > 0xff ? fmt::format("\\u{:04x}", code) : fmt::format("\\x{:02x}", code);
}

std::string json_escape(std::uint32_t code, bool ensure_ascii) {
  if (code == '\b' || code == '\f') {
    return code == '\b' ? "\\b" : "\\f";
  }
  std::string escape = short_escape(code, '"');
  if (!escape.empty() || (code >= ' ' && (code <= '~' || !ensure_ascii))) {
    return escape;
  }
  if (code > 0xffff) {
    return fmt::format("\\u{:04x}\\u{:04x}", 0xd800 + ((code - 0x10000) >> 10),
                       0xdc00 + (code & 0x3ff));
  }
  return fmt::format("\\u{:04x}", code);
}

std::string number_text(const Value& number) {
  if (number.is(Kind::Integer)) {
    return std::to_string(number.integer());
  }
  const std::string shortest = fmt::format("{}", number.number());
  return shortest.find_first_of(".e") == npos ? shortest + ".0" : shortest;
}

void append_python_string(Text& out, const Text& text) {
  const bool prefers_double = text.view().find('\'') != npos && text.view().find('"') == npos;
  const std::string_view mark = prefers_double ? "\"" : "'";
  out.append(mark);
  append_escaped(out, text, [&](char32_t code) { return python_escape(code, mark[0]); });
  out.append(mark);
}

void append_repr(Text& out, const Value& value);

void append_python_items(Text& out, const Items& items, bool is_tuple) {
  out.append(is_tuple ? "(" : "[");
  for (const Value& item : items) {
    out.append(&item == items.data() ? "" : ", ");
    append_repr(out, item);
  }
  out.append(is_tuple && items.size() == 1 ? "," : "");
  out.append(is_tuple ? ")" : "]");
}

void append_repr(Text& out, const Value& value) {
  switch (value.kind()) {
    case Kind::Undefined:
      return out.append("Undefined");
    case Kind::None:
      return out.append("None");
    case Kind::Bool:
      return out.append(value.is_true() ? "True" : "False");
    case Kind::Integer:
    case Kind::Float:
      return out.append(number_text(value));
    case Kind::String:
      return append_python_string(out, value.text());
    case Kind::List:
    case Kind::Tuple:
      return append_python_items(out, value.items(), value.is(Kind::Tuple));
    case Kind::Dict:
      out.append("{");
      for (const auto& entry : value.entries()) {
        out.append(&entry == value.entries().data() ? "" : ", ");
        append_repr(out, entry.first);
        out.append(": ");
        append_repr(out, entry.second);
      }
      return out.append("}");
    default:
      fail("printing {} is not supported", value.description());
  }
}

struct JsonWriter {
  const JsonStyle& style;
  Text out;

  void write(const Value& value, int level) {
    if (value.is_string()) {
      out.append("\"");
      append_escaped(out, value.text(),
                     [&](char32_t code) { return json_escape(code, style.ensure_ascii); });
      out.append("\"");
    } else if (value.is(Kind::None)) {
      out.append("null");
    } else if (value.is(Kind::Bool)) {
      out.append(value.is_true() ? "true" : "false");
    } else if (value.is_number()) {
      out.append(number_text(value));
    } else if (value.is(Kind::List) || value.is(Kind::Tuple)) {
      write_all("[]", value.items(), level);
    } else if (value.is(Kind::Dict)) {
      Entries entries = value.entries();
      if (style.sort_keys) {
        std::ranges::stable_sort(entries, less, &Entries::value_type::first);
      }
      write_all("{}", entries, level);
    } else {
      fail("cannot write {} as JSON", value.description());
    }
  }

  void write(const Entries::value_type& entry, int level) {
    const Value& key = entry.first;
    if (key.has_items()) {
      fail("cannot write {} as a key in JSON", key.description());
    }
    out.append(key.is_string() ? "" : "\"");
    write(key, level);
    out.append(key.is_string() ? "" : "\"");
    out.append(style.key_separator);
    write(entry.second, level);
  }

  template <typename Members>
  void write_all(std::string_view brackets, const Members& members, int level) {
    out.append(brackets.substr(0, 1));
    for (const auto& member : members) {
      if (&member != members.data()) {
        out.append(style.item_separator);
      }
      start_line(level + 1);
      write(member, level + 1);
    }
    if (!members.empty()) {
      start_line(level);
    }
    out.append(brackets.substr(1));
  }

  void start_line(int level) {
    if (style.indent) {
      out.append("\n");
      for (; level > 0; --level) {
        out.append(*style.indent);
      }
    }
  }
};

}  // namespace

Value to_string(const Value& value) {
  if (value.is_string()) {
    return value;
  }
  Text out;
  if (!value.is(Kind::Undefined)) {
    append_repr(out, value);
  }
  return Value(std::move(out));
}

Value escape_html(const Value& value) {
  if (value.is(Kind::Markup)) {
    return value;
  }
  Text out;
  append_escaped(out, to_string(value).text(), [](char32_t code) {
    static constexpr std::array entities{"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    const std::size_t index = std::u32string_view(U"&<>'\"").find(code);
    return index == npos ? "" : entities.at(index);
  });
  return Value(std::move(out), Kind::Markup);
}

Text to_json(const Value& value, const JsonStyle& style) {
  JsonWriter writer{style};
  writer.write(value, 0);
  return std::move(writer.out);
}

}  // namespace stagewise::text::jinja
