#include "actors/wire/archive.hpp"

#include "graph/base/limits.hpp"
#include "graph/tensor/tensor.hpp"

namespace stagewise::cluster {
namespace {

enum class Form : std::uint8_t { None, Dense, Sequence, Absent };

/// Bodies, the graph around them, and a sequence in the innermost.
constexpr int deepest = limits::body_depth + 2;

bool has_sound_indices(const Graph& graph) {
  const auto are_operands = [&](const std::vector<OperandIndex>& operands, bool may_be_absent) {
    return std::ranges::all_of(operands, [&](OperandIndex operand) {
      return operand ? operand.position() < graph.names.size() : may_be_absent;
    });
  };
  const auto is_sound = [&](const Operation& operation) {
    return are_operands(operation.inputs, true) && are_operands(operation.outputs, false) &&
           are_operands(operation.captures, false);
  };
  return graph.names.size() == graph.facts.size() && are_operands(graph.inputs, false) &&
         are_operands(graph.outputs, false) &&
         std::all_of(graph.operations.begin(), graph.operations.end(), is_sound);
}

}  // namespace

Payload Packer::finish() && {
  blobs_[0] = Blob::of(std::move(head_));
  return std::move(blobs_);
}

void Packer::put(const std::string& text) {
  put<std::uint32_t>(text.size());
  head_ += text;
}

void Packer::put(const Tensor& tensor) {
  if (!tensor) {
    put(Form::None);
    return;
  }
  put(tensor.items() != nullptr ? Form::Sequence : is_absent(tensor) ? Form::Absent : Form::Dense);
  put(tensor.type());
  if (tensor.items() != nullptr) {
    put(*tensor.items());
  } else if (!is_absent(tensor)) {
    const Tensor host = to_host(tensor);
    const std::span<const std::byte> bytes = host.bytes();
    put(storage_of(host).layout == Layout::ChannelsLast);
    put(host.shape());
    if (bytes.size() < least_blob) {
      head_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      return;
    }
    const auto [entry, is_new] = known_.try_emplace({bytes.data(), bytes.size()}, blobs_.size());
    if (is_new) {
      blobs_.push_back({std::make_shared<const Tensor>(host), bytes});
    }
    put(entry->second);
  }
}

void Packer::put(const Attributes& attributes) {
  put(attributes.all());
}

void Packer::put(const Graph& graph) {
  put<Graph>(graph);
}

Unpacker::Unpacker(const Payload& payload) : payload_(payload), rest_(payload.at(0).bytes) {}

void Unpacker::require(bool is_sound) {
  if (!is_sound) {
    fail("it sent a malformed message");
  }
}

std::span<const std::byte> Unpacker::take(std::size_t size) {
  require(size <= rest_.size());
  return std::exchange(rest_, rest_.subspan(size)).first(size);
}

void Unpacker::get(ElementType& type) {
  const auto code = get<std::underlying_type_t<ElementType>>();
  type = code == 0 ? ElementType::Undefined : element_type_from_code(code);
}

void Unpacker::get(std::string& text) {
  const std::span<const std::byte> bytes = take(get<std::uint32_t>());
  text.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

void Unpacker::get(Tensor& tensor) {
  const auto form = get<Form>();
  if (form == Form::None) {
    return;
  }
  const auto type = get<ElementType>();
  if (form == Form::Sequence) {
    require(++depth_ <= deepest);
    tensor = Tensor::sequence(type, get<std::vector<Tensor>>());
    --depth_;
  } else {
    tensor = form == Form::Absent ? absent_optional(type) : get_elements(type);
  }
}

Tensor Unpacker::get_elements(ElementType type) {
  const Layout layout = get<bool>() ? Layout::ChannelsLast : Layout::RowMajor;
  auto shape = get<Shape>();
  require(std::ranges::all_of(shape, [](std::int64_t size) { return size >= 0; }));
  check_limits(type, shape);
  const auto size = static_cast<std::size_t>(element_count(shape) * size_of(type));
  if (size < Packer::least_blob) {
    Tensor tensor = allocate_tensor(type, std::move(shape), layout);
    std::ranges::copy(take(size), tensor.bytes().data());
    return tensor;
  }
  const auto position = get<std::uint32_t>();
  require(position > 0 && position < payload_.size() && payload_[position].bytes.size() == size);
  const Blob& blob = payload_[position];
  return make_tensor(type, std::move(shape), const_cast<std::byte*>(blob.bytes.data()),
                     {.owner = blob.owner, .layout = layout});
}

void Unpacker::get(Attributes& attributes) {
  for (auto& [name, value] : get<Attributes::Map>()) {
    const auto* const body = std::get_if<std::shared_ptr<const Graph>>(&value);
    require(body == nullptr || *body != nullptr);
    attributes.set(name, std::move(value));
  }
}

void Unpacker::get(Graph& graph) {
  require(++depth_ <= deepest);
  get<Graph>(graph);
  --depth_;
  require(has_sound_indices(graph));
}

}  // namespace stagewise::cluster
