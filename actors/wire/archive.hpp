#pragma once

#include <bit>

#include <cereal/cereal.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/chrono.hpp>
#include <cereal/types/deque.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>

#include "actors/wire/fields.hpp"
#include "actors/wire/payload.hpp"
#include "graph/ir/graph.hpp"

/// Turns values into payloads and back. cereal walks the containers; these archives add what is
/// ours: tensors that are not copied, and checks on what a peer claims. Numbers keep their bits,
/// which floats do not under CAF's serializer.
namespace stagewise::cluster {

static_assert(std::endian::native == std::endian::little);

struct Packer : cereal::OutputArchive<Packer, cereal::AllowEmptyClassElision> {
  Packer() : OutputArchive(this) {}
  void write(const void* data, std::size_t size) {
    head.append(static_cast<const char*>(data), size);
  }

  std::string head;
  Payload blobs{1};
  /// By start and size, so that a tensor which is there twice travels once.
  std::map<std::pair<const std::byte*, std::size_t>, std::uint32_t> known;
};

struct Unpacker : cereal::InputArchive<Unpacker, cereal::AllowEmptyClassElision> {
  explicit Unpacker(const Payload& all) : InputArchive(this), payload(all), rest(all.at(0).bytes) {}
  void read(void* data, std::size_t size);

  template <typename T>
  T get() {
    T value{};
    (*this)(value);
    return value;
  }

  const Payload& payload;
  std::span<const std::byte> rest;
  /// Of graphs within graphs, and tensors within sequences.
  int depth = 0;
};

/// Throws unless a message from a peer is as this says.
void require_sound(bool is_sound);

template <typename Number>
requires std::is_arithmetic_v<Number>
void save(Packer& out, const Number& number) {
  out.write(&number, sizeof number);
}

template <typename Number>
requires std::is_arithmetic_v<Number>
void load(Unpacker& in, Number& number) {
  std::conditional_t<std::is_same_v<Number, bool>, std::uint8_t, Number> bits{};
  in.read(&bits, sizeof bits);
  number = static_cast<Number>(bits);
}

template <typename T>
void save(Packer& out, const cereal::BinaryData<T>& bytes) {
  out.write(bytes.data, bytes.size);
}

template <typename T>
void load(Unpacker& in, cereal::BinaryData<T>& bytes) {
  in.read(bytes.data, bytes.size);
}

template <typename T>
void save(Packer& out, const cereal::SizeTag<T>& count) {
  out(static_cast<std::uint32_t>(count.size));
}

/// No item takes less than a byte, so memory is allocated only in step with what has come.
template <typename T>
void load(Unpacker& in, cereal::SizeTag<T>& count) {
  count.size = in.get<std::uint32_t>();
  require_sound(count.size <= in.rest.size());
}

template <typename Archive, typename T>
void serialize(Archive& archive, cereal::NameValuePair<T>& named) {
  archive(named.value);
}

template <typename Archive, Record T>
void serialize(Archive& archive, T& record) {
  std::apply([&](auto&... field) { (archive(field), ...); }, fields_of(record));
}

template <typename Archive, typename Key, typename T>
void serialize(Archive& archive, Table<Key, T>& table) {
  archive(table.rows());
}

template <typename Kind>
void save(Packer& out, const Index<Kind>& index) {
  out(static_cast<std::uint32_t>(index.position()));
}

template <typename Kind>
void load(Unpacker& in, Index<Kind>& index) {
  index = Index<Kind>(in.get<std::uint32_t>());
}

/// What is shared here is a copy of its own there.
template <Record T>
void save(Packer& out, const std::shared_ptr<const T>& shared) {
  out(shared ? std::optional(*shared) : std::nullopt);
}
template <Record T>
void load(Unpacker& in, std::shared_ptr<const T>& shared) {
  const auto value = in.get<std::optional<T>>();
  shared = value ? std::make_shared<const T>(*value) : nullptr;
}

void save(Packer& out, const Tensor& tensor);
void load(Unpacker& in, Tensor& tensor);
void save(Packer& out, const Attributes& attributes);
void load(Unpacker& in, Attributes& attributes);
void save(Packer& out, const std::shared_ptr<const Graph>& body);
void load(Unpacker& in, std::shared_ptr<const Graph>& body);

/// cereal calls these after it has loaded such a value.
void epilogue(Unpacker& in, const ElementType& type);
void epilogue(Unpacker& in, const Graph& graph);

template <typename T>
Payload pack(const T& value) {
  Packer out;
  out(value);
  out.blobs[0] = Blob::of(std::move(out.head));
  return std::move(out.blobs);
}

/// Throws for bytes that `pack` would not have made. Large tensors share the payload's memory.
template <typename T>
T unpack(const Payload& payload) {
  Unpacker in(payload);
  T value{};
  try {
    in(value);
  } catch (const cereal::Exception&) {
    require_sound(false);
  }
  require_sound(in.rest.empty());
  return value;
}

}  // namespace stagewise::cluster

CEREAL_SETUP_ARCHIVE_TRAITS(stagewise::cluster::Unpacker, stagewise::cluster::Packer)
