// Products whose weights stay narrow in memory.

#include "graph/ops/block_weights.hpp"
#include "tests/libpipeline/backends/cpu/tuned.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/ways.hpp"

namespace stagewise::test {
namespace {

struct PackedLayer {
  enum class Zeros : std::uint8_t { None, Packed, Floats };

  OperandIndex add_to(Sketch& model, OperandIndex left) const {
    const std::int64_t blocks = ceil_divide(depth, block);
    const auto bytes = [&](const Shape& shape) {
      return model.constant(random_bytes(ElementType::UInt8, shape, shape.size()));
    };
    const OperandIndex own_zeros = zeros == Zeros::None ? OperandIndex()
                                   : zeros == Zeros::Floats
                                       ? model.weights({columns, blocks})
                                       : bytes({columns, ceil_divide(blocks * bits, 8)});
    Tensor scales = random_floats({columns, blocks}, 2);
    scales.values<float>()[0] *= 1e-5F;  // Too small for a normal float16.
    return model.add("com.microsoft.MatMulNBits",
                     {left,
                      bytes({columns, blocks, block * bits / 8}),
                      model.constant(converted(converted(scales, scale_type), scales.type())),
                      own_zeros,
                      {},
                      model.weights({columns})},
                     {{"K", depth},
                      {"N", columns},
                      {"bits", bits},
                      {"block_size", block},
                      {"accuracy_level", accuracy}});
  }

  std::int64_t bits = 4;
  std::int64_t block = 32;
  Zeros zeros = Zeros::None;
  std::int64_t accuracy = 0;
  std::int64_t depth = 300;
  std::int64_t columns = 70;
  /// What its float32 scales are rounded to.
  ElementType scale_type = ElementType::Float32;
};

OperandIndex add_bnb4(Sketch& model, OperandIndex left, std::int64_t depth, std::int64_t kind) {
  return model.add("com.microsoft.MatMulBnb4",
                   {left, model.constant(random_bytes(ElementType::UInt8, {depth * 35}, 1)),
                    model.weights({ceil_divide(depth * 70, 64)})},
                   {{"K", depth}, {"N", 70}, {"block_size", 64}, {"quant_type", kind}});
}

OperandIndex add_half_product(Sketch& model, OperandIndex left, ElementType type) {
  const auto narrow = model.add("Cast", {left}, {{"to", static_cast<std::int64_t>(type)}});
  return model.add("MatMul",
                   {narrow, model.constant(converted(random_floats({300, 230}, 1), type))});
}

TEST_CASE("levels of every width, in blocks of every size, for one row, a few and many") {
  using enum PackedLayer::Zeros;
  for (const std::int64_t accuracy : {0, 4}) {
    for (const std::int64_t rows : {1, 3, 17}) {
      Sketch model;
      const auto x = model.input({rows, 300});
      for (const std::int64_t bits : {2, 4, 8}) {
        model.output(PackedLayer{bits, 16, None, accuracy}.add_to(model, x));
        model.output(PackedLayer{bits, 32, Packed, accuracy}.add_to(model, x));
        model.output(PackedLayer{bits, 256, Floats, accuracy}.add_to(model, x));
      }
      CHECK_EQ(implementations(model).find("plain"), std::string::npos);
      check_tuned(model);
    }
  }
}

TEST_CASE("scales that are all float16s change no result") {
  for (const std::int64_t rows : {1, 7, 140}) {
    Sketch model;
    const auto x = model.input({rows, 300});
    for (const auto zeros : {PackedLayer::Zeros::None, PackedLayer::Zeros::Packed}) {
      for (const std::int64_t accuracy : {0, 4}) {
        const PackedLayer layer{
            .zeros = zeros, .accuracy = accuracy, .scale_type = ElementType::Float16};
        model.output(layer.add_to(model, x));
      }
    }
    check_tuned(model);
  }
}

TEST_CASE("the codes of bitsandbytes, whose blocks run on from one column into the next") {
  for (const std::int64_t depth : {48, 320}) {
    for (const std::int64_t rows : {2, 9}) {
      Sketch model;
      const auto x = model.input({rows, depth});
      model.output(add_bnb4(model, x, depth, 0));
      model.output(add_bnb4(model, x, depth, 1));
      CHECK_EQ(implementations(model), "block_product block_product");
      check_tuned(model);
    }
  }
}

TEST_CASE("a product of packed weights takes its residual and its activation") {
  Sketch model;
  const auto product = PackedLayer().add_to(model, model.input({2, 140, 300}));
  model.output(model.add("Gelu", {model.add("Add", {product, model.input({2, 140, 70})})}));
  CHECK_EQ(implementations(model), "block_product");
  check_tuned(model);
}

TEST_CASE("large 16-bit weights stay narrow") {
  for (const ElementType type : {ElementType::Float16, ElementType::BFloat16}) {
    for (const std::int64_t rows : {1, 9}) {
      Sketch model;
      model.output(add_half_product(model, model.input({rows, 300}), type));
      CHECK_CONTAINS(implementations(model), "block_product");
      // The two sums may round to neighbours in 16 bits.
      check_tuned(model,
                  {.relative = type == ElementType::Float16 ? 0x1p-10 : 0x1p-7, .scaled = 2e-6});
    }
  }
}

TEST_CASE("a row's result does not depend on the other rows, bit for bit") {
  Sketch model;
  const Tensor all = random_floats({300, 320}, 1);
  const auto x = model.input("x", all, Shape{free_size, 320});
  for (const std::int64_t accuracy : {0, 4}) {
    for (const std::int64_t bits : {2, 4, 8}) {
      model.output(
          PackedLayer{bits, 32, PackedLayer::Zeros::Packed, accuracy, 320}.add_to(model, x));
    }
  }
  model.output(add_bnb4(model, x, 320, 1));
  Pipeline pipeline = load_sketch(model);
  const Tensors together = pipeline.run(model.request);
  for (const std::int64_t rows : {1, 2, 4, 5, 13}) {
    const auto some_of = [&](const Tensor& whole) {
      return evaluate_one("Slice", {whole, integers({280}), integers({280 + rows})});
    };
    for (const auto& [name, alone] : pipeline.run({{"x", some_of(all)}})) {
      CHECK_RIGHT(alone, some_of(together.at(name)), {0, 0, 0});
    }
  }
}

TEST_CASE("packed weights run whole, cut and on workers") {
  Sketch model;
  const auto hidden = PackedLayer{.columns = 48}.add_to(model, model.input({3, 300}));
  model.output(add_bnb4(model, hidden, 48, 1));
  check_all_ways(model);
}

}  // namespace
}  // namespace stagewise::test
