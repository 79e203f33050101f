#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include <stagewise/tensor.hpp>

/// The attributes of an operation, and typed access to them.
namespace stagewise {

struct Graph;

/// An attribute of a kind that no operator of ours reads, kept as its serialised `AttributeProto`.
struct OpaqueAttribute {
  std::string bytes;
  /// Where it is a type: that of the tensors, and whether it is a sequence of them.
  ElementType type = ElementType::Undefined;
  bool is_sequence = false;
  /// Where it is a tensor of a type that we lack: its raw data as uint8, which `bytes` leaves out,
  /// ONNX's number for its type, and its shape.
  Tensor raw_data;
  int raw_type = 0;
  Shape raw_shape;
};

using Integers = std::vector<std::int64_t>;
using Attribute =
    std::variant<std::int64_t, float, std::string, Integers, std::vector<float>,
                 std::vector<std::string>, Tensor, std::shared_ptr<const Graph>, OpaqueAttribute>;

/// An operation's attributes by name. Reading one of another kind than asked for throws.
class Attributes {
 public:
  using Map = std::map<std::string, Attribute, std::less<>>;

  Attributes() = default;
  Attributes(std::initializer_list<Map::value_type> entries);

  void set(std::string name, Attribute value);
  Attributes without(std::initializer_list<std::string_view> names) const;
  bool has(std::string_view name) const { return entries_.contains(name); }
  const Map& all() const { return entries_; }

  /// Null if the attribute is absent.
  template <typename T>
  const T* find(std::string_view name) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) {
      return nullptr;
    }
    const T* const value = std::get_if<T>(&found->second);
    if (value == nullptr) {
      fail_on_attribute(name, "is of the wrong kind");
    }
    return value;
  }

  template <typename T>
  const T& required(std::string_view name) const {
    const T* const value = find<T>(name);
    if (value == nullptr) {
      fail_on_attribute(name, "is missing");
    }
    return *value;
  }

  std::int64_t integer(std::string_view name, std::int64_t fallback) const;
  bool flag(std::string_view name, bool fallback = false) const;
  float number(std::string_view name, float fallback) const;
  Integers integers(std::string_view name, Integers fallback = {}) const;

  /// Each of these is empty if the attribute is absent.
  std::vector<std::string> texts(std::string_view name) const;
  /// From floats, or from a tensor under that name or that name and "_as_tensor".
  std::vector<double> reals(const std::string& name) const;
  /// A text that must be one of `choices`, the first of which is the default.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;

  /// `T(*this)`, made once and shared with all copies. It is for an operator whose attributes are
  /// a whole model or a table, which is too much to read again for each request.
  template <typename T>
  std::shared_ptr<const T> parsed() const {
    const auto parse = [this] { return std::make_shared<const T>(*this); };
    return std::static_pointer_cast<const T>(find_parsed(typeid(T), parse));
  }

 private:
  struct Parsed;

  std::shared_ptr<const void> find_parsed(
      const std::type_info& kind, const std::function<std::shared_ptr<const void>()>& parse) const;
  [[noreturn]] static void fail_on_attribute(std::string_view name, std::string_view fault);

  Map entries_;
  /// Null while there are no entries.
  std::shared_ptr<Parsed> parsed_;
};

}  // namespace stagewise
