#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <optional>
#include <tuple>
#include <variant>

#include "actors/wire/fields.hpp"
#include "actors/wire/payload.hpp"
#include "graph/base/error.hpp"
#include "graph/ir/graph.hpp"

/// Turns plain structs and standard containers into payloads and back. Numbers keep their bits,
/// which floats do not under CAF's serializer.
namespace stagewise::cluster {

static_assert(std::endian::native == std::endian::little);

template <typename T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <typename T>
concept Container = requires(T container) {
  container.insert(container.end(), *container.begin());
};

class Packer {
 public:
  /// Tensors of fewer bytes are copied into the first blob.
  static constexpr std::size_t least_blob = 4096;

  Payload finish() &&;

  template <Number T>
  void put(const T& number) {
    head_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  template <Container T>
  void put(const T& items) {
    put<std::uint32_t>(items.size());
    for (const auto& item : items) {
      put(item);
    }
  }
  template <Record T>
  void put(const T& record) {
    std::apply([&](const auto&... field) { (put(field), ...); }, fields_of(record));
  }
  template <typename Key, typename T>
  void put(const Table<Key, T>& table) {
    put<std::uint32_t>(table.size());
    for (const T& row : table) {
      put(row);
    }
  }
  template <typename First, typename Second>
  void put(const std::pair<First, Second>& pair) {
    put(pair.first);
    put(pair.second);
  }
  template <typename T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) {
      put(*value);
    }
  }
  template <typename T>
  void put(const std::shared_ptr<const T>& value) {
    put(value != nullptr);
    if (value) {
      put(*value);
    }
  }
  template <typename... Kinds>
  void put(const std::variant<Kinds...>& value) {
    put<std::uint8_t>(value.index());
    std::visit([&](const auto& held) { put(held); }, value);
  }
  template <typename Kind>
  void put(const Index<Kind>& index) {
    put<std::uint32_t>(index.position());
  }
  template <typename Count, typename Unit>
  void put(const std::chrono::duration<Count, Unit>& time) {
    put(time.count());
  }
  void put(const std::chrono::steady_clock::time_point& time) { put(time.time_since_epoch()); }
  void put(const std::string& text);
  void put(const Tensor& tensor);
  void put(const Attributes& attributes);
  void put(const Graph& graph);

 private:
  std::string head_;
  Payload blobs_{1};
  /// By start and size, so that a tensor which is there twice travels once.
  std::map<std::pair<const std::byte*, std::size_t>, std::uint32_t> known_;
};

/// Throws for bytes that no `Packer` would have made. It allocates only in step with what it reads.
class Unpacker {
 public:
  /// The payload must outlive it, but not the tensors that it gives.
  explicit Unpacker(const Payload& payload);

  void require_end() const { require(rest_.empty()); }
  static void require(bool is_sound);

  template <typename T>
  T get() {
    T value{};
    get(value);
    return value;
  }

  template <Number T>
  void get(T& number) {
    std::ranges::copy(take(sizeof number), reinterpret_cast<std::byte*>(&number));
  }
  template <Container T>
  void get(T& items) {
    for (auto count = get<std::uint32_t>(); count > 0; --count) {
      items.insert(items.end(), get<typename T::value_type>());
    }
  }
  template <Record T>
  void get(T& record) {
    std::apply([&](auto&... field) { (get(field), ...); }, fields_of(record));
  }
  template <typename Key, typename T>
  void get(Table<Key, T>& table) {
    for (auto count = get<std::uint32_t>(); count > 0; --count) {
      table.add(get<T>());
    }
  }
  template <typename Key, typename T, typename Order>
  void get(std::map<Key, T, Order>& entries) {
    for (auto count = get<std::uint32_t>(); count > 0; --count) {
      entries.insert(get<std::pair<Key, T>>());
    }
  }
  template <typename First, typename Second>
  void get(std::pair<First, Second>& pair) {
    get(pair.first);
    get(pair.second);
  }
  template <typename T>
  void get(std::optional<T>& value) {
    if (get<bool>()) {
      value = get<T>();
    }
  }
  template <typename T>
  void get(std::shared_ptr<const T>& value) {
    if (get<bool>()) {
      value = std::make_shared<const T>(get<T>());
    }
  }
  template <typename... Kinds>
  void get(std::variant<Kinds...>& value) {
    std::size_t before = get<std::uint8_t>();
    require(((before-- == 0 && (get(value.template emplace<Kinds>()), true)) || ...));
  }
  template <typename Kind>
  void get(Index<Kind>& index) {
    index = Index<Kind>(get<std::uint32_t>());
  }
  template <typename Count, typename Unit>
  void get(std::chrono::duration<Count, Unit>& time) {
    time = std::chrono::duration<Count, Unit>(get<Count>());
  }
  void get(std::chrono::steady_clock::time_point& time) {
    time = std::chrono::steady_clock::time_point(get<std::chrono::steady_clock::duration>());
  }
  void get(bool& flag) { flag = get<std::uint8_t>() != 0; }
  void get(ElementType& type);
  void get(std::string& text);
  void get(Tensor& tensor);
  void get(Attributes& attributes);
  void get(Graph& graph);

 private:
  std::span<const std::byte> take(std::size_t size);
  Tensor get_elements(ElementType type);

  const Payload& payload_;
  std::span<const std::byte> rest_;
  /// Of graphs within graphs, and tensors within sequences.
  int depth_ = 0;
};

template <typename T>
Payload pack(const T& value) {
  Packer packer;
  packer.put(value);
  return std::move(packer).finish();
}

template <typename T>
T unpack(const Payload& payload) {
  Unpacker unpacker(payload);
  T value = unpacker.get<T>();
  unpacker.require_end();
  return value;
}

}  // namespace stagewise::cluster
