#include "libpipeline/checkpoint/safetensors.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>

#include "graph/tensor/element_type.hpp"
#include "graph/tensor/shape.hpp"
#include "libpipeline/checkpoint/fields.hpp"
#include "libpipeline/io/text_file.hpp"

namespace stagewise::checkpoint {
namespace {

static_assert(std::endian::native == std::endian::little, "as the numbers in the files are");

/// The format's own limit.
constexpr std::uint64_t largest_header = 100'000'000;

ElementType type_of_dtype(const std::string& dtype) {
  for (const auto& [name, type] : {std::pair("F32", ElementType::Float32),
                                   {"F16", ElementType::Float16},
                                   {"BF16", ElementType::BFloat16}}) {
    if (dtype == name) {
      return type;
    }
  }
  fail("its dtype is {}, but only F32, F16 and BF16 are supported", quote(dtype));
}

StoredTensor decode_entry(const std::string& name, const Fields& entry, io::Bytes data) {
  StoredTensor tensor{
      .name = name, .type = type_of_dtype(entry.text("dtype")), .shape = entry.sizes("shape")};
  const std::vector<std::int64_t> offsets = entry.sizes("data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    fail("\"data_offsets\" must be a start and an end");
  }
  if (offsets[1] > std::ssize(data)) {
    fail("it ends at byte {} of the data, which has only {}; the file may be cut short", offsets[1],
         data.size());
  }
  tensor.bytes = data.subspan(offsets[0], offsets[1] - offsets[0]);
  if (const std::int64_t size = checked_byte_count(tensor.type, tensor.shape);
      size != std::ssize(tensor.bytes)) {
    fail("it has {} bytes, but {} takes {}", tensor.bytes.size(),
         describe(tensor.type, tensor.shape), size);
  }
  return tensor;
}

void require_covered(const StoredTensors& tensors, io::Bytes data) {
  auto in_order = mapped(tensors, [](const auto& entry) { return &entry.second; });
  std::ranges::sort(in_order, {}, [](const StoredTensor* tensor) {
    return std::pair(tensor->bytes.data(), tensor->bytes.size());
  });
  const std::byte* next = data.data();
  for (const StoredTensor* const tensor : in_order) {
    if (tensor->bytes.data() != next) {
      fail("tensor {} {}", quote(tensor->name),
           tensor->bytes.data() < next ? "overlaps another" : "has a gap before it");
    }
    next += tensor->bytes.size();
  }
  if (const std::int64_t rest = std::ssize(data) - (next - data.data()); rest > 0) {
    fail("it has {} bytes after its last tensor", rest);
  }
}

/// The name of each tensor's file.
std::map<std::string, std::string> read_shard_index(const std::filesystem::path& index) {
  const Fields map = Fields::parse(io::read_text(index)).object("weight_map");
  std::map<std::string, std::string> shards;
  for (const std::string& tensor : map.keys()) {
    const std::string& file = shards[tensor] = map.text(tensor);
    if (file.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
      fail("the shard {} is not a file of this folder", quote(file));
    }
  }
  if (shards.empty()) {
    fail("its \"weight_map\" lists no tensors");
  }
  return shards;
}

StoredTensors map_safetensors(const std::filesystem::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  StoredTensors tensors = decode_safetensors(file->bytes());
  for (auto& [name, tensor] : tensors) {
    tensor.file = file;
  }
  return tensors;
}

template <typename Stored, typename Widen>
void widen_each(const std::byte* bytes, std::span<float> into, const Widen& widen) {
  for (std::size_t at = 0; at < into.size(); ++at) {
    Stored stored;
    std::memcpy(&stored, bytes + at * sizeof stored, sizeof stored);
    into[at] = widen(stored);
  }
}

}  // namespace

void StoredTensor::read(std::int64_t first, std::span<float> into) const {
  const std::byte* const start = bytes.data() + first * size_of(type);
  if (type == ElementType::BFloat16) {
    widen_each<std::uint16_t>(start, into,
                              [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16); });
  } else if (type == ElementType::Float16) {
    widen_each<Float16>(start, into, std::identity());
  } else {
    widen_each<float>(start, into, std::identity());
  }
  if (!std::ranges::all_of(into, [](float value) { return std::isfinite(value); })) {
    fail("tensor {} holds an infinity or a NaN", quote(name));
  }
}

void StoredTensor::evict(std::int64_t first, std::int64_t count) const {
  MappedFile::evict(bytes.subspan(first * size_of(type), count * size_of(type)));
}

StoredTensors decode_safetensors(io::Bytes bytes) {
  if (io::as_text(bytes).starts_with("version https://git-lfs")) {
    fail("it is a Git LFS pointer, and not the weights; run `git lfs pull`");
  }
  std::uint64_t header_size = 0;
  if (bytes.size() < sizeof header_size) {
    fail("it has only {} bytes, which is too few for a safetensors file", bytes.size());
  }
  std::memcpy(&header_size, bytes.data(), sizeof header_size);
  bytes = bytes.subspan(sizeof header_size);
  if (header_size > std::min<std::uint64_t>(bytes.size(), largest_header)) {
    fail("its header claims {} bytes; it is cut short, or is no safetensors file", header_size);
  }
  const Fields header =
      with_context([] { return std::string("its header: "); },
                   [&] { return Fields::parse(io::as_text(bytes.first(header_size))); });
  const io::Bytes data = bytes.subspan(header_size);
  StoredTensors tensors;
  for (const std::string& name : header.keys()) {
    if (name != "__metadata__") {
      tensors[name] =
          within("tensor", name, [&] { return decode_entry(name, header.object(name), data); });
    }
  }
  require_covered(tensors, data);
  return tensors;
}

Safetensors::Safetensors(const std::filesystem::path& folder) {
  const std::filesystem::path single = folder / "model.safetensors";
  const std::filesystem::path index = folder / "model.safetensors.index.json";
  std::error_code ignored;
  if (exists(single, ignored) || !exists(index, ignored)) {
    files = {single};
    tensors = with_context(naming(single), [&] { return map_safetensors(single); });
    return;
  }
  const auto shard_of = with_context(naming(index), [&] { return read_shard_index(index); });
  std::set<std::string> shards;
  for (const auto& [name, shard] : shard_of) {
    shards.insert(shard);
  }
  for (const std::string& shard : shards) {
    const std::filesystem::path& path = files.emplace_back(folder / shard);
    with_context(naming(path), [&] {
      StoredTensors own = map_safetensors(path);
      tensors.merge(own);
      if (!own.empty()) {
        fail("tensor {} is in another shard too", quote(own.begin()->first));
      }
    });
  }
  for (const auto& [name, shard] : shard_of) {
    if (!tensors.contains(name)) {
      fail("{}it lacks tensor {}, which the index lists", naming(folder / shard)(), quote(name));
    }
  }
}

}  // namespace stagewise::checkpoint
