#include "libpipeline/io/npy.hpp"

#include <algorithm>
#include <charconv>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "graph/tensor/strided.hpp"
#include "graph/tensor/strings.hpp"
#include "libpipeline/io/scalars.hpp"

namespace stagewise::io {
namespace {

constexpr std::uint32_t longest_header = 1 << 16;
/// Strings of no width take no bytes in a file, so its size does not bound their number.
constexpr std::int64_t most_strings_of_no_width = 10'000;

constexpr auto type_codes = std::to_array<std::pair<std::string_view, ElementType>>({
    {"b1", ElementType::Bool},
    {"f2", ElementType::Float16},
    {"f4", ElementType::Float32},
    {"f8", ElementType::Float64},
    {"i1", ElementType::Int8},
    {"i2", ElementType::Int16},
    {"i4", ElementType::Int32},
    {"i8", ElementType::Int64},
    {"u1", ElementType::UInt8},
    {"u2", ElementType::UInt16},
    {"u4", ElementType::UInt32},
    {"u8", ElementType::UInt64},
});

[[noreturn]] void fail_on_header() {
  fail("its .npy header is corrupt");
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The header is a Python dictionary. This gives the text from the start of one of its values.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t place = header.find(key);
  if (place == std::string_view::npos) {
    fail_on_header();
  }
  return skip(skip(header.substr(place + key.size()), "'\""), ": ");
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(')) {
    fail_on_header();
  }
  Shape shape;
  // Python 2 wrote an L after each size.
  for (text = skip(text, "( "); !text.starts_with(')'); text = skip(text, "L, ")) {
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (error != std::errc()) {
      fail_on_header();
    }
    text.remove_prefix(end - text.data());
  }
  return shape;
}

struct Header {
  ElementType type = ElementType::Undefined;
  bool big_endian = false;
  bool column_major = false;
  Shape shape;
  /// An array of strings is read as one of their code points or bytes, with one more axis.
  bool holds_strings = false;
};

Header parse_header(std::string_view text) {
  std::string_view code = value_of(text, "descr");
  if (code.starts_with('[')) {
    fail("it is a structured array; save a plain numeric one");
  }
  code = skip(code, "'\"");
  code = code.substr(0, code.find_first_of("'\""));
  Header header{.big_endian = code.starts_with('>'),
                .column_major = value_of(text, "fortran_order").starts_with("True"),
                .shape = parse_shape(value_of(text, "shape"))};
  for (const auto& [known, type] : type_codes) {
    header.type = skip(code, "<>|=") == known ? type : header.type;
  }
  if (const std::string_view kind = skip(code, "<>|=");
      kind.starts_with('U') || kind.starts_with('S')) {
    header.type = kind.starts_with('U') ? ElementType::UInt32 : ElementType::UInt8;
    header.shape.push_back(parse_integer(kind.substr(1)));
    header.holds_strings = true;
  }
  if (header.type == ElementType::Undefined) {
    fail(
        "its NumPy type {} is not supported; save booleans, integers, floats, or strings as "
        "array.astype(str)",
        quote(code));
  }
  return header;
}

Tensor read_elements(const Header& header, const ReadNext& read) {
  // A byte other than 0 or 1 is no valid bool, so those are read as numbers.
  const bool is_bool = header.type == ElementType::Bool;
  Tensor stored = allocate_tensor(is_bool ? ElementType::UInt8 : header.type, header.shape);
  const std::span<std::byte> bytes = stored.bytes();
  read(bytes);
  for (auto next = bytes.begin(); header.big_endian && next != bytes.end();) {
    const auto element = std::exchange(next, next + size_of(header.type));
    std::reverse(element, next);
  }
  if (header.column_major) {
    // The axes lie in reverse order, but for that of a string's characters.
    const auto reverse = [&](Shape sizes) {
      std::reverse(sizes.begin(), sizes.end() - (header.holds_strings ? 1 : 0));
      return sizes;
    };
    const Strides strides = reverse(row_major_strides(reverse(header.shape)));
    Tensor ordered = allocate_tensor(stored.type(), header.shape);
    gather_strided(stored, 0, strides, ordered);
    stored = ordered;
  }
  return converted(stored, header.type);
}

/// NumPy pads each string with zeros.
Tensor strings_from(const Tensor& characters) {
  const Shape& shape = characters.shape();
  const Shape outer(shape.begin(), shape.end() - 1);
  const std::int64_t width = shape.back() * size_of(characters.type());
  if (width == 0 && element_count(outer) > most_strings_of_no_width) {
    fail("it has {} strings of no width, and the limit is {}; save it as array.astype('U1')",
         element_count(outer), most_strings_of_no_width);
  }
  Tensor strings = allocate_tensor(ElementType::String, outer);
  for (std::int64_t at = 0; at < strings.size(); ++at) {
    const Bytes own = characters.bytes().subspan(at * width, width);
    std::string text =
        characters.type() == ElementType::UInt8
            ? std::string(as_text(own))
            : utf8_of({reinterpret_cast<const char32_t*>(own.data()), own.size() / 4});
    text.resize(text.find_last_not_of('\0') + 1);
    set_string(strings, at, std::move(text));
  }
  return strings;
}

/// The code points of each string, padded with zeros.
Tensor characters_of(const Tensor& strings) {
  const auto texts = mapped(strings_in(strings), code_points_of);
  std::int64_t width = 1;
  for (const std::u32string& text : texts) {
    width = std::max(width, std::ssize(text));
  }
  Tensor characters(ElementType::UInt32, {strings.size(), width});
  for (std::int64_t at = 0; at < strings.size(); ++at) {
    std::ranges::copy(texts[at], &characters.values<std::uint32_t>()[at * width]);
  }
  return characters;
}

/// `code` is NumPy's for the type.
std::string header_with(std::string_view code, const Shape& shape, std::int64_t least) {
  const auto sizes = mapped(shape, [](std::int64_t size) { return fmt::format("{}, ", size); });
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", code,
                                 joined(sizes, ""));
  // The elements start at a multiple of 64, after the magic, the version, the length and a newline.
  constexpr std::int64_t lead = npy_magic.size() + 4;
  text.resize(round_up(std::max(lead + std::ssize(text) + 1, least), 64) - lead - 1, ' ');
  text += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(text.size() % 256),
                                       static_cast<char>(text.size() / 256)};
  return std::string(npy_magic) + version_and_length + text;
}

}  // namespace

Tensor read_npy(std::uint64_t size, const ReadNext& read) {
  const auto take = [&](std::uint64_t count) {
    if (count > size) {
      fail("its .npy header is truncated");
    }
    size -= count;
    std::string text(count, '\0');
    read(std::as_writable_bytes(std::span(text)));
    return text;
  };
  if (take(npy_magic.size()) != npy_magic) {
    fail("it is not a .npy array");
  }
  const std::string length_bytes = take(take(2)[0] == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::ranges::copy(length_bytes, reinterpret_cast<char*>(&length));
  if (length > longest_header) {
    fail_on_header();
  }
  const Header header = parse_header(take(length));
  const auto needed = static_cast<std::uint64_t>(checked_byte_count(header.type, header.shape));
  if (needed != size) {
    fail("it {}: {} needs {} bytes, and there are {}",
         needed > size ? "is truncated" : "holds more than one array",
         describe(header.type, header.shape), needed, size);
  }
  const Tensor elements = read_elements(header, read);
  return header.holds_strings ? strings_from(elements) : elements;
}

Tensor decode_npy(Bytes bytes) {
  return read_npy(bytes.size(), [&](std::span<std::byte> target) {
    std::copy_n(bytes.begin(), target.size(), target.begin());
    bytes = bytes.subspan(target.size());
  });
}

Tensor as_numpy_type(const Tensor& tensor) {
  return tensor.type() == ElementType::BFloat16 ? converted(tensor, ElementType::Float32) : tensor;
}

std::string npy_header(ElementType type, const Shape& shape, std::int64_t least) {
  const auto* const code =
      std::ranges::find(type_codes, type, [](const auto& entry) { return entry.second; });
  if (code == type_codes.end()) {
    fail("NumPy has no type {}", name_of(type));
  }
  return header_with(fmt::format("{}{}", size_of(type) == 1 ? '|' : '<', code->first), shape,
                     least);
}

NpyFile::NpyFile(const Tensor& tensor) {
  if (tensor.type() == ElementType::String) {
    elements = characters_of(tensor);
    header = header_with(fmt::format("<U{}", elements.shape()[1]), tensor.shape(), 0);
  } else {
    elements = as_numpy_type(tensor);
    header = npy_header(elements.type(), elements.shape());
  }
}

}  // namespace stagewise::io
