#include "actors/protocol/batch.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/tensor/strided.hpp"
#include "graph/tensor/strings.hpp"
#include "graph/tensor/tensor.hpp"

namespace stagewise {
namespace {

const Tensor& input_of(const Run& run, std::size_t port) {
  return std::get<Tensor>(run.inputs[port].value);
}

/// The run's size along the batch axes; absent unless they all exist and agree.
std::optional<std::int64_t> rows_of(const BatchRule& rule, const Run& run) {
  std::optional<std::int64_t> rows;
  for (std::size_t port = 0; port < rule.inputs.size(); ++port) {
    if (const std::optional<std::size_t> axis = rule.inputs[port].axis) {
      const Shape& shape = input_of(run, port).shape();
      if (*axis >= shape.size() || rows.value_or(shape[*axis]) != shape[*axis]) {
        return std::nullopt;
      }
      rows = shape[*axis];
    }
  }
  return rows;
}

bool agree(const BatchRule::Input& port, const Tensor& one, const Tensor& other) {
  // No string stands for padding.
  if (one.type() == ElementType::String && port.padding) {
    return false;
  }
  if (one.items() != nullptr || is_absent(one) || is_absent(other) || one.type() != other.type() ||
      one.shape().size() != other.shape().size()) {
    return false;
  }
  if (!port.axis) {
    return one.shape() == other.shape() &&
           std::ranges::equal(to_row_major(one).bytes(), to_row_major(other).bytes());
  }
  Shape aligned = other.shape();
  aligned[*port.axis] = one.shape()[*port.axis];
  return port.padding || one.shape() == aligned;
}

Strides strides_in(const Tensor& tensor) {
  return strides_of(storage_of(tensor).layout, tensor.shape());
}

void fill(Tensor& tensor, double value) {
  const Tensor element = converted(Tensor::of<double>({}, {value}), tensor.type());
  gather_strided(element, 0, Strides(tensor.shape().size()), tensor);
}

}  // namespace

bool can_merge(SubgraphIndex stage, const Run& one, const Run& other) {
  const BatchRule& rule = one.ticket.request->topology().plan.subgraphs[stage].scheduling.batch;
  if (one.program != other.program || one.ticket.priority != other.ticket.priority ||
      !rows_of(rule, one) || !rows_of(rule, other)) {
    return false;
  }
  for (std::size_t port = 0; port < rule.inputs.size(); ++port) {
    if (!agree(rule.inputs[port], input_of(one, port), input_of(other, port))) {
      return false;
    }
  }
  return true;
}

std::size_t merge_hash(SubgraphIndex stage, const Run& run) {
  const BatchRule& rule = run.ticket.request->topology().plan.subgraphs[stage].scheduling.batch;
  std::size_t hash = std::hash<const Program*>()(run.program.get());
  const auto mix = [&hash](std::size_t part) { hash = hash * 1'000'003 + part; };
  mix(run.ticket.priority);
  if (!can_merge(stage, run, run)) {
    mix(run.ticket.number);
    std::ranges::for_each(run.ticket.item, mix);
    return hash;
  }
  for (std::size_t port = 0; port < rule.inputs.size(); ++port) {
    const BatchRule::Input& input = rule.inputs[port];
    const Tensor& tensor = input_of(run, port);
    for (std::size_t axis = 0; axis < tensor.shape().size() && !input.padding; ++axis) {
      mix(axis == input.axis ? 0 : tensor.shape()[axis]);
    }
    if (!input.axis) {
      const Tensor ordered = to_row_major(tensor);
      mix(std::hash<std::string_view>()(
          {reinterpret_cast<const char*>(ordered.bytes().data()), ordered.bytes().size()}));
    }
  }
  return hash;
}

SizeRange::SizeRange(SubgraphIndex stage, const Run& first)
    : rule_(first.ticket.request->topology().plan.subgraphs[stage].scheduling.batch),
      pays_for_padding_(first.program->is_predictable() && can_merge(stage, first, first)),
      least_(sizes_of(first)),
      most_(least_) {}

Shape SizeRange::sizes_of(const Run& run) const {
  Shape sizes;
  for (std::size_t port = 0; pays_for_padding_ && port < rule_.inputs.size(); ++port) {
    if (const BatchRule::Input& input = rule_.inputs[port]; input.padding && input.axis) {
      Shape own = input_of(run, port).shape();
      own[*input.axis] = 0;
      sizes.insert(sizes.end(), own.begin(), own.end());
    }
  }
  return sizes;
}

bool SizeRange::try_to_add(const Run& run) {
  // Sizes may differ by so many, or by one part in so many.
  constexpr std::int64_t slack = 4;
  constexpr std::int64_t parts = 16;
  Shape least = sizes_of(run);
  Shape most = least;
  for (std::size_t axis = 0; axis < least.size(); ++axis) {
    least[axis] = std::min(least[axis], least_[axis]);
    most[axis] = std::max(most[axis], most_[axis]);
    if (most[axis] - least[axis] > std::max(slack, most[axis] / parts)) {
      return false;
    }
  }
  least_ = std::move(least);
  most_ = std::move(most);
  return true;
}

double Batch::padding() const {
  double all = 0;
  double given = 0;
  for (std::size_t port = 0; port < rule_.inputs.size(); ++port) {
    if (rule_.inputs[port].padding && rule_.inputs[port].axis) {
      all += static_cast<double>(element_count(shape_of(port)));
      given += sum_of<double>(runs_, [&](const Run* const run) {
        return static_cast<double>(input_of(*run, port).size());
      });
    }
  }
  return all > 0 ? 1 - given / all : 0;
}

std::vector<Value> Batch::merge() const {
  std::vector<Value> inputs;
  for (std::size_t port = 0; port < runs_[0]->inputs.size(); ++port) {
    const bool is_stacked = port < rule_.inputs.size() && rule_.inputs[port].axis;
    inputs.emplace_back(is_stacked ? merge_port(port) : input_of(*runs_[0], port));
  }
  return inputs;
}

Shape Batch::shape_of(std::size_t port) const {
  Shape merged(input_of(*runs_[0], port).shape().size());
  for (const Run* const run : runs_) {
    const Shape& shape = input_of(*run, port).shape();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      merged[axis] = axis == rule_.inputs[port].axis ? merged[axis] + shape[axis]
                                                     : std::max(merged[axis], shape[axis]);
    }
  }
  return merged;
}

Tensor Batch::merge_port(std::size_t port) const {
  const BatchRule::Input& rule = rule_.inputs[port];
  Tensor merged = allocate_tensor(input_of(*runs_[0], port).type(), shape_of(port));
  if (rule.padding) {
    fill(merged, *rule.padding);
  }
  const Strides strides = strides_in(merged);
  const std::int64_t element = size_of(merged.type());
  std::byte* next = merged.bytes().data();
  for (const Run* const run : runs_) {
    const Tensor part = to_host(input_of(*run, port));
    StridedCopy(part.shape(), strides, strides_in(part), element)(next, part.bytes().data());
    next += part.shape()[*rule.axis] * strides[*rule.axis] * element;
  }
  return merged;
}

Shape Batch::share_of(const Tensor& whole, const BatchRule::Output& port, const Shape& padded,
                      const Run& run) const {
  Shape shape = whole.shape();
  if (port.padded_like) {
    const Shape& own = input_of(run, *port.padded_like).shape();
    for (std::size_t axis = 0; axis < own.size(); ++axis) {
      if (axis != rule_.inputs[*port.padded_like].axis && own[axis] != padded[axis]) {
        if (axis == port.axis || shape.at(axis) != padded[axis]) {
          fail("an output does not have the padded size of its input");
        }
        shape[axis] = own[axis];
      }
    }
  }
  if (port.axis) {
    shape[*port.axis] = rows_of(rule_, run).value();
  }
  return shape;
}

std::vector<std::vector<Value>> Batch::split(const std::vector<Value>& outputs) const {
  const auto rows = sum_of<std::int64_t>(
      runs_, [&](const Run* const run) { return rows_of(rule_, *run).value(); });
  std::vector<std::vector<Value>> shares(runs_.size());
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    const BatchRule::Output& rule = rule_.outputs[port];
    const Tensor whole = to_host(std::get<Tensor>(outputs[port]));
    if (whole.items() != nullptr || is_absent(whole)) {
      fail("an output is no plain tensor");
    }
    if (rule.axis && whole.shape().at(*rule.axis) != rows) {
      fail("an output does not have a row for each of the batch");
    }
    const Strides strides = strides_in(whole);
    const Shape padded = rule.padded_like ? shape_of(*rule.padded_like) : Shape();
    std::int64_t offset = 0;
    for (std::size_t member = 0; member < runs_.size(); ++member) {
      Tensor share = allocate_tensor(whole.type(), share_of(whole, rule, padded, *runs_[member]));
      gather_strided(whole, offset, strides, share);
      offset += rule.axis ? share.shape()[*rule.axis] * strides[*rule.axis] : 0;
      shares[member].emplace_back(self_contained(share));
    }
  }
  return shares;
}

}  // namespace stagewise
