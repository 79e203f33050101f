#include "libpipeline/backends/fusion/quantised.hpp"

#include <algorithm>

#include "libpipeline/backends/fusion/conv.hpp"

namespace stagewise {
namespace {

/// So few products of bytes add up exactly in float32.
constexpr std::int64_t most_depthwise_taps = 256;

bool is_one_number(const Call& call, std::size_t input) {
  return call.fact(input).shape && std::ranges::count(call.shape(input), 1) == call.rank(input);
}

/// A constant input as one number for each filter; zeros if it is left out.
std::optional<Reals> for_filters(const Call& call, std::size_t input, std::int64_t filters) {
  if (!call.has(input)) {
    return Reals(filters);
  }
  if (!call.knows(input)) {
    return std::nullopt;
  }
  const Reals numbers = reals_of(call.value(input));
  if (numbers.size() == 1) {
    return Reals(filters, numbers[0]);
  }
  return call.shape(input) == Shape{filters} ? std::optional(numbers) : std::nullopt;
}

/// Whether it has one number, or one for each channel, and adds no axis to `sums`.
bool scales_channels(const GraphView& view, OperandIndex scale, OperandIndex sums,
                     ChannelAxis channels) {
  const std::optional<Shape>& shape = view.graph().facts[scale].shape;
  if (!shape || view.rank(scale) > std::max(view.rank(sums), channels.from_end)) {
    return false;
  }
  Shape rest = *shape;
  if (const std::int64_t axis = std::ssize(rest) - channels.from_end;
      axis >= 0 && rest[axis] == channels.count) {
    rest[axis] = 1;
  }
  return std::ranges::count(rest, 1) == std::ssize(rest);
}

void take_scaling(const GraphView& view, QuantisedProduct& product, ChannelAxis channels) {
  const OperationIndex head = product.epilogue.operations[0];
  const OperationIndex cast = view.sole_reader(product.epilogue.output);
  if (!cast || !view.operation(cast).is("Cast")) {
    return;
  }
  const OperandIndex floats = view.operation(cast).outputs[0];
  const OperationIndex scaling = view.sole_consumer(floats);
  if (!scaling || !view.operation(scaling).is("Mul")) {
    return;
  }
  const OperandIndex scale = other_input(view.operation(scaling), floats);
  if (scales_channels(view, scale, floats, channels)) {
    product.result = QuantisedProduct::Result::Floats;
    const auto fixed = per_channel(view, scale, channels, view.rank(scale));
    product.scale = fixed ? OperandIndex() : scale;
    product.epilogue.affine.scale = fixed.value_or(product.epilogue.affine.scale);
    product.epilogue = match_epilogue(view, scaling, channels, product.epilogue.affine, true);
    product.epilogue.operations.insert(product.epilogue.operations.begin(), {head, cast});
  }
}

void absorb(const GraphView& view, Epilogue& epilogue, OperationIndex index) {
  epilogue.operations.push_back(index);
  epilogue.output = view.operation(index).outputs[0];
}

void take_quantiser(const GraphView& view, QuantisedProduct& product) {
  const auto is_finite = [](double number) { return std::abs(number) < 1e12; };
  const ChannelAffine& affine = product.epilogue.affine;
  const std::optional<Requantiser> quantiser = quantiser_after(view, product.epilogue.output);
  if (quantiser && product.result == QuantisedProduct::Result::Floats && !product.scale &&
      !product.epilogue.residual && std::ranges::all_of(affine.scale, is_finite) &&
      std::ranges::all_of(affine.shift, is_finite)) {
    product.result = QuantisedProduct::Result::Bytes;
    product.output_levels = quantiser->levels;
    absorb(view, product.epilogue, quantiser->index);
  }
}

void take_sum(const GraphView& view, QuantisedProduct& product) {
  const OperationIndex reader = view.sole_reader(product.epilogue.output);
  const OperandIndex own = reader ? view.operation(reader).outputs[0] : OperandIndex();
  const auto dequantiser = own ? dequantiser_before(view, own) : std::nullopt;
  const OperationIndex add = dequantiser ? view.sole_consumer(own) : OperationIndex();
  if (!add || !view.operation(add).is("Add") ||
      product.epilogue.activation.kind != Activation::Kind::Clamp ||
      dequantiser->levels.zero != product.output_levels.zero) {
    return;
  }
  const auto addend = dequantiser_before(view, other_input(view.operation(add), own));
  const ActivationMatch bounding =
      match_sole_activation(view, view.operation(add).outputs[0]).value_or(ActivationMatch());
  const auto quantiser = quantiser_after(
      view,
      view.operation(bounding.operations.empty() ? add : bounding.operations.back()).outputs[0]);
  if (!addend || !quantiser || bounding.activation.kind != Activation::Kind::Clamp) {
    return;
  }
  product.sum = {{reader, addend->index, add},
                 view.operation(addend->index).inputs[0],
                 addend->levels,
                 dequantiser->levels.scale,
                 bounding.activation.bounds,
                 quantiser->levels};
  std::ranges::copy(bounding.operations, std::back_inserter(product.sum->operations));
  product.sum->operations.push_back(quantiser->index);
}

/// The scales are combined in float32 and in this order, which decides ties.
bool take_requantisation(const Call& call, QuantisedProduct& product) {
  const auto is_fixed_float = [&](std::size_t input) {
    return call.type(input) == ElementType::Float32 && call.knows(input);
  };
  const std::optional<Reals> scales = for_filters(call, 4, product.filters);
  const std::optional<Reals> bias = for_filters(call, 8, product.filters);
  if (!std::ranges::all_of(std::array{1, 4, 6}, is_fixed_float) || !scales || !bias ||
      !is_one_number(call, 1) || !is_one_number(call, 6) || !is_one_number(call, 7) ||
      !is_byte(call.type(7)) || !call.knows(7) ||
      (call.has(8) && call.shape(8) != Shape{product.filters})) {
    return false;
  }
  std::ranges::transform(*scales, product.epilogue.affine.scale.begin(), [&](double scale) {
    return call.value(1).values<float>()[0] * static_cast<float>(scale) /
           call.value(6).values<float>()[0];
  });
  product.result = QuantisedProduct::Result::Bytes;
  product.bias = *bias;
  product.output_levels = {1, to_vector<std::int32_t>(call.value(7))[0],
                           call.type(7) == ElementType::Int8};
  return std::ranges::all_of(product.epilogue.affine.scale,
                             [](double scale) { return std::isfinite(scale); });
}

}  // namespace

std::optional<Requantiser> quantiser_after(const GraphView& view, OperandIndex floats) {
  const OperationIndex reader = view.sole_reader(floats);
  const auto levels = reader && view.operation(reader).is("QuantizeLinear")
                          ? fixed_quantisation(view.call(reader))
                          : std::nullopt;
  return levels ? std::optional(Requantiser{reader, *levels}) : std::nullopt;
}

std::optional<Requantiser> dequantiser_before(const GraphView& view, OperandIndex floats) {
  const OperationIndex maker = view.producer(floats);
  const bool fits = maker && view.is_free(maker) && view.operation(maker).is("DequantizeLinear") &&
                    view.sole_reader(floats);
  const auto levels = fits ? fixed_quantisation(view.call(maker)) : std::nullopt;
  return levels ? std::optional(Requantiser{maker, *levels}) : std::nullopt;
}

std::optional<QuantisedProduct> match_quantised_product(const GraphView& view,
                                                        OperationIndex head) {
  const Call call = view.call(head);
  const Operation& operation = call.operation();
  const bool is_convolution = operation.is("ConvInteger") || operation.is("QLinearConv");
  const bool requantises = operation.is("QLinearConv") || operation.is("QLinearMatMul");
  if (!is_convolution && !requantises && !operation.is("MatMulInteger")) {
    return std::nullopt;
  }
  const std::size_t weights = requantises ? 3 : 1;
  if (!is_byte(call.type(0)) || !is_byte(call.type(weights)) || call.value(weights).size() == 0 ||
      (!is_convolution && call.rank(weights) != 2) ||
      (call.has(2) && (call.type(2) != call.type(0) || !is_one_number(call, 2)))) {
    return std::nullopt;
  }
  if (is_convolution) {
    check_filters(operation, call.fact(weights));
  }
  const ChannelAxis channels{call.shape(weights)[is_convolution ? 0 : 1], call.rank(weights) - 1};
  const std::optional<Reals> zeros = for_filters(call, weights + 2, channels.count);
  if (!zeros || (call.has(weights + 2) && call.type(weights + 2) != call.type(weights))) {
    return std::nullopt;
  }
  QuantisedProduct product{
      .is_convolution = is_convolution,
      .is_depthwise = is_convolution && is_depthwise(call.shape(weights), call.attributes()) &&
                      call.value(weights).size() / channels.count <= most_depthwise_taps,
      .filters = channels.count,
      .input = operation.inputs[0],
      .weights = operation.inputs[weights],
      .input_zero = operation.input(2),
      .weight_zeros = *zeros,
      .bias = Reals(channels.count),
      .epilogue = {.operations = {head},
                   .affine = {Reals(channels.count, 1), Reals(channels.count)},
                   .scaled = operation.outputs[0],
                   .output = operation.outputs[0]}};
  if (!requantises) {
    take_scaling(view, product, channels);
    take_quantiser(view, product);
  } else if (!take_requantisation(call, product)) {
    return std::nullopt;
  }
  if (product.result == QuantisedProduct::Result::Bytes && !product.is_depthwise) {
    take_sum(view, product);
  }
  return product;
}

}  // namespace stagewise
