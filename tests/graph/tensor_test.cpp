#include <array>
#include <cmath>

#include "graph/base/index.hpp"
#include "graph/tensor/strided.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

static_assert(!std::is_convertible_v<int, OperandIndex>);
static_assert(!std::is_constructible_v<OperandIndex, OperationIndex>);

TEST_CASE("copies of a tensor share its elements, and clones do not") {
  Tensor original(ElementType::Int32, {2});
  const Tensor clone = original.clone();
  Tensor copy = original;
  copy.values<std::int32_t>()[1] = 7;
  CHECK_RIGHT(original, Tensor::of<std::int32_t>({2}, {0, 7}));
  CHECK_RIGHT(clone, Tensor::of<std::int32_t>({2}, {0, 0}));
}

TEST_CASE("a borrowed tensor uses the caller's memory and holds its owner") {
  const auto memory = std::make_shared<std::array<float, 4>>();
  const Tensor tensor = Tensor::borrow(ElementType::Float32, {2, 2}, memory->data(), memory);
  CHECK_EQ(tensor.values<float>().data(), memory->data());
  CHECK_EQ(memory.use_count(), 2);
  CHECK(storage_of(tensor).ownership == Ownership::Callers);
  CHECK(storage_of(tensor.clone()).ownership == Ownership::Ours);
}

TEST_CASE("misuse of a tensor is refused") {
  std::array<float, 2> memory{};
  CHECK_REFUSED(floats({1}).values<double>(), "holds float32, not float64");
  CHECK_REFUSED(Tensor::of<float>({2, 2}, {1, 2, 3}), "holds 4 elements, not 3");
  CHECK_REFUSED(Tensor(ElementType::Float32, {2, -1}), "negative size");
  CHECK_REFUSED(Tensor(ElementType::Float32, {1 << 30, 1 << 30, 1 << 30}), "too large");
  CHECK_REFUSED(Tensor(ElementType::Float32, Shape(33, 1)), "33 axes");
  CHECK_REFUSED(Tensor(ElementType::Undefined, {1}), "no element type");
  CHECK_REFUSED(Tensor::borrow(ElementType::Float32, {1}, nullptr), "null pointer");
  CHECK_REFUSED(
      Tensor::borrow(ElementType::Float32, {1}, reinterpret_cast<char*>(memory.data()) + 1),
      "aligned");
}

TEST_CASE("a channels-last tensor on a device comes back row-major") {
  struct Memory : DeviceMemory {
    void download(std::span<std::byte> host) const override {
      const Tensor contents = floats({1, 4, 2, 5, 3, 6});
      std::copy(contents.bytes().begin(), contents.bytes().end(), host.begin());
    }
  };
  const Tensor remote =
      make_tensor(ElementType::Float32, {1, 2, 3}, nullptr,
                  {.layout = Layout::ChannelsLast, .device = std::make_shared<Memory>()});
  CHECK_RIGHT(to_row_major(remote), Tensor::of<float>({1, 2, 3}, {1, 2, 3, 4, 5, 6}));
}

TEST_CASE("every float16 survives the trip through float") {
  int changed = 0;
  for (int bits = 0; bits < 1 << 16; ++bits) {
    Float16 half{};
    half.bits = static_cast<std::uint16_t>(bits);
    const float wide = half;
    changed += std::isnan(wide) ? !std::isnan(float{Float16(wide)}) : Float16(wide).bits != bits;
  }
  CHECK_EQ(changed, 0);
}

TEST_CASE("small floats round to the nearest even") {
  CHECK_EQ(Float16(1).bits, 0x3c00);
  CHECK_EQ(float{Float16(2049)}, 2048);
  CHECK_EQ(float{Float16(2051)}, 2052);
  CHECK_EQ(float{Float16(65519)}, 65504);
  CHECK(std::isinf(float{Float16(65520)}));
  CHECK_EQ(Float16(0x1.8p-24F).bits, 2);
  CHECK_EQ(float{BFloat16(257)}, 256);
  CHECK_EQ(float{BFloat16(259)}, 260);
}

}  // namespace
}  // namespace stagewise::test
