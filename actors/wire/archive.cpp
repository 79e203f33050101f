#include "actors/wire/archive.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/tensor/strings.hpp"

namespace stagewise::cluster {
namespace {

enum class Form : std::uint8_t { None, Dense, Sequence, Absent, Strings };

/// Tensors of fewer bytes are copied into the first blob.
constexpr std::size_t least_blob = 1024;

/// Bodies, and a sequence in the innermost.
constexpr int deepest = limits::body_depth + 1;

template <typename T>
T get_nested(Unpacker& in) {
  require_sound(++in.depth <= deepest);
  T value = in.get<T>();
  --in.depth;
  return value;
}

Tensor get_strings(Unpacker& in) {
  auto shape = in.get<Shape>();
  const auto texts = in.get<std::vector<std::string>>();
  require_sound(element_count(shape) == std::ssize(texts));
  return string_tensor(std::move(shape), texts);
}

Tensor get_elements(Unpacker& in, ElementType type) {
  require_sound(type != ElementType::String);  // Its bytes would be pointers.
  const Layout layout = in.get<bool>() ? Layout::ChannelsLast : Layout::RowMajor;
  auto shape = in.get<Shape>();
  require_sound(is_fixed(shape));
  const auto size = static_cast<std::size_t>(checked_byte_count(type, shape));
  if (size < least_blob) {
    Tensor tensor = allocate_tensor(type, std::move(shape), layout);
    in.read(tensor.bytes().data(), size);
    return tensor;
  }
  const auto position = in.get<std::uint32_t>();
  require_sound(position > 0 && position < in.payload.size() &&
                in.payload[position].bytes.size() == size);
  const Blob& blob = in.payload[position];
  return make_tensor(type, std::move(shape), const_cast<std::byte*>(blob.bytes.data()),
                     {.owner = blob.owner, .layout = layout});
}

}  // namespace

void epilogue(Unpacker& /*in*/, const Graph& graph) {
  const auto are_operands = [&](const std::vector<OperandIndex>& operands, bool may_be_absent) {
    return std::ranges::all_of(operands, [&](OperandIndex operand) {
      return operand ? operand.position() < graph.names.size() : may_be_absent;
    });
  };
  const auto is_sound = [&](const Operation& operation) {
    return are_operands(operation.inputs, true) && are_operands(operation.outputs, false) &&
           are_operands(operation.captures, false);
  };
  require_sound(graph.names.size() == graph.facts.size() && are_operands(graph.inputs, false) &&
                are_operands(graph.outputs, false) &&
                std::ranges::all_of(graph.operations, is_sound));
}

void epilogue(Unpacker& /*in*/, const ElementType& type) {
  if (type != ElementType::Undefined) {
    element_type_from_code(static_cast<int>(type));
  }
}

void require_sound(bool is_sound) {
  if (!is_sound) {
    fail("it sent a malformed message");
  }
}

void Unpacker::read(void* data, std::size_t size) {
  require_sound(size <= rest.size());
  std::ranges::copy(std::exchange(rest, rest.subspan(size)).first(size),
                    static_cast<std::byte*>(data));
}

void save(Packer& out, const Tensor& tensor) {
  if (!tensor) {
    out(Form::None);
  } else if (tensor.items() != nullptr) {
    out(Form::Sequence, tensor.type(), *tensor.items());
  } else if (is_absent(tensor)) {
    out(Form::Absent, tensor.type());
  } else if (tensor.type() == ElementType::String) {
    const std::vector<std::string> texts(strings_in(tensor).begin(), strings_in(tensor).end());
    out(Form::Strings, tensor.type(), tensor.shape(), texts);
  } else {
    const Tensor host = to_host(tensor);
    const std::span<const std::byte> bytes = host.bytes();
    out(Form::Dense, host.type(), storage_of(host).layout == Layout::ChannelsLast, host.shape());
    if (bytes.size() < least_blob) {
      out.write(bytes.data(), bytes.size());
      return;
    }
    const auto [entry, is_new] =
        out.known.try_emplace({bytes.data(), bytes.size()}, out.blobs.size());
    if (is_new) {
      out.blobs.push_back({std::make_shared<const Tensor>(host), bytes});
    }
    out(entry->second);
  }
}

void load(Unpacker& in, Tensor& tensor) {
  if (const auto form = in.get<Form>(); form != Form::None) {
    const auto type = in.get<ElementType>();
    tensor = form == Form::Sequence  ? Tensor::sequence(type, get_nested<std::vector<Tensor>>(in))
             : form == Form::Absent  ? absent_optional(type)
             : form == Form::Strings ? get_strings(in)
                                     : get_elements(in, type);
  }
}

void save(Packer& out, const Attributes& attributes) {
  out(attributes.all());
}

void load(Unpacker& in, Attributes& attributes) {
  for (auto& [name, value] : in.get<Attributes::Map>()) {
    attributes.set(name, std::move(value));
  }
}

void save(Packer& out, const std::shared_ptr<const Graph>& body) {
  out(*body);
}

void load(Unpacker& in, std::shared_ptr<const Graph>& body) {
  body = std::make_shared<const Graph>(get_nested<Graph>(in));
}

}  // namespace stagewise::cluster
