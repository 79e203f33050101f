#include "graph/tensor/tensor.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/tensor/memory.hpp"
#include "graph/tensor/strings.hpp"

namespace stagewise {

struct detail::TensorAccess {
  struct Body : TensorHead {
    Storage storage;
  };

  static Tensor make(ElementType type, Shape shape, void* data, Storage storage) {
    if (type == ElementType::Undefined) {
      fail_on_undefined_type();
    }
    Tensor tensor;
    tensor.size_ = checked_byte_count(type, shape) / size_of(type);
    tensor.head_ = std::make_shared<const Body>(Body{{std::move(shape)}, std::move(storage)});
    tensor.data_ = data;
    tensor.type_ = type;
    return tensor;
  }

  static Tensor reshaped(const Tensor& tensor, Shape shape) {
    Tensor result = make(tensor.type_, std::move(shape), tensor.data_, storage(tensor));
    result.require_size(tensor.size_);
    return result;
  }

  static bool is_sole_handle(const Tensor& tensor) { return tensor.head_.use_count() == 1; }

  static const Storage& storage(const Tensor& tensor) {
    return static_cast<const Body&>(*tensor.head_).storage;
  }
};

Tensor::Tensor(ElementType type, Shape shape) : Tensor(allocate_tensor(type, std::move(shape))) {
  std::ranges::fill(bytes(), std::byte{0});
}

Tensor Tensor::borrow(ElementType type, Shape shape, void* data,
                      std::shared_ptr<const void> owner) {
  Tensor tensor = make_tensor(type, std::move(shape), data,
                              {.owner = std::move(owner), .ownership = Ownership::Callers});
  if (data == nullptr && tensor.size() > 0) {
    fail("cannot borrow a null pointer as {}", describe(type, tensor.shape()));
  }
  if (type == ElementType::String) {
    fail("strings cannot be borrowed; Tensor::of copies them");
  }
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(type) != 0) {
    fail("borrowed {} memory must be aligned to {} bytes", name_of(type), size_of(type));
  }
  return tensor;
}

Tensor Tensor::sequence(ElementType type, std::vector<Tensor> items) {
  for (const Tensor& item : items) {
    if (item.type() != type || item.items() != nullptr) {
      fail("a sequence of {} tensors cannot hold {}", name_of(type),
           item.items() != nullptr ? "a sequence" : name_of(item.type()));
    }
  }
  return make_tensor(type, {0}, nullptr,
                     {.items = std::make_shared<const std::vector<Tensor>>(std::move(items))});
}

const std::vector<Tensor>* Tensor::items() const {
  return *this ? storage_of(*this).items.get() : nullptr;
}

Tensor absent_optional(ElementType type) {
  return make_tensor(type, {0}, nullptr, {.is_absent = true});
}

std::span<std::byte> Tensor::bytes() {
  return {static_cast<std::byte*>(data_), static_cast<std::size_t>(size_ * size_of(type_))};
}

std::span<const std::byte> Tensor::bytes() const {
  return {static_cast<const std::byte*>(data_), static_cast<std::size_t>(size_ * size_of(type_))};
}

Tensor Tensor::clone() const {
  if (!*this) {
    return {};
  }
  if (items() != nullptr) {
    return sequence(type_, mapped(*items(), &Tensor::clone));
  }
  if (is_absent(*this)) {
    return *this;
  }
  Tensor copy = allocate_tensor(type_, shape(), storage_of(*this).layout);
  copy_bytes(*this, copy);
  for (std::int64_t at = 0; type_ == ElementType::String && at < size_; ++at) {
    set_string(copy, at, std::string(strings_in(copy)[at]));
  }
  return copy;
}

void Tensor::require_type(ElementType type) const {
  if (type != type_) {
    fail("the tensor holds {}, not {}", name_of(type_), name_of(type));
  }
}

void Tensor::require_size(std::size_t size) const {
  if (size != static_cast<std::size_t>(size_)) {
    fail("a tensor of shape {} holds {} elements, not {}", to_string(shape()), size_, size);
  }
}

Tensor make_tensor(ElementType type, Shape shape, void* data, Storage storage) {
  return detail::TensorAccess::make(type, std::move(shape), data, std::move(storage));
}

Tensor allocate_tensor(ElementType type, Shape shape, Layout layout) {
  const auto memory = allocate_bytes(checked_byte_count(type, shape));
  Storage storage{.owner = memory, .layout = layout};
  if (type == ElementType::String) {
    storage.texts = std::make_shared<std::deque<std::string>>();
    std::uninitialized_value_construct_n(reinterpret_cast<std::string_view*>(memory.get()),
                                         element_count(shape));
  }
  return make_tensor(type, std::move(shape), memory.get(), std::move(storage));
}

const Storage& storage_of(const Tensor& tensor) {
  return detail::TensorAccess::storage(tensor);
}

bool is_sole_owner(const Tensor& tensor) {
  return detail::TensorAccess::is_sole_handle(tensor) &&
         storage_of(tensor).ownership == Ownership::Ours &&
         storage_of(tensor).owner.use_count() == 1;
}

Tensor to_host(const Tensor& tensor) {
  const Storage& storage = storage_of(tensor);
  if (!storage.device) {
    return tensor;
  }
  Tensor copy = allocate_tensor(tensor.type(), tensor.shape(), storage.layout);
  storage.device->download(copy.bytes());
  return copy;
}

Tensor reshaped(const Tensor& tensor, Shape shape) {
  return detail::TensorAccess::reshaped(tensor, std::move(shape));
}

void convert_elements(const Tensor& source, Tensor& target) {
  if (source.type() == ElementType::String || target.type() == ElementType::String) {
    convert_strings(source, target);
    return;
  }
  visit_type(source.type(), [&]<typename From>() {
    visit_type(target.type(), [&]<typename To>() {
      To* next = target.values<To>().data();
      for (const From value : source.values<From>()) {
        *next++ = convert_number<To>(value);
      }
    });
  });
}

Tensor converted(const Tensor& tensor, ElementType type) {
  if (tensor.type() == type) {
    return tensor;
  }
  Tensor result = allocate_tensor(type, tensor.shape());
  convert_elements(tensor, result);
  return result;
}

bool share_memory(const Tensor& one, const Tensor& other) {
  if (const auto* const items = one.items()) {
    return std::ranges::any_of(*items,
                               [&](const Tensor& item) { return share_memory(other, item); });
  }
  if (other.items() != nullptr) {
    return share_memory(other, one);  // NOLINT(readability-suspicious-call-argument)
  }
  const std::less<> before;
  return one.size() > 0 && other.size() > 0 &&
         before(one.bytes().data(), other.bytes().data() + other.bytes().size()) &&
         before(other.bytes().data(), one.bytes().data() + one.bytes().size());
}

Tensor viewed_as(const Tensor& buffer, Shape shape, Layout layout) {
  Storage storage = storage_of(buffer);
  storage.layout = layout;
  return make_tensor(buffer.type(), std::move(shape), const_cast<std::byte*>(buffer.bytes().data()),
                     std::move(storage));
}

void copy_bytes(const Tensor& source, Tensor& target) {
  std::ranges::copy(source.bytes(), target.bytes().begin());
}

}  // namespace stagewise
