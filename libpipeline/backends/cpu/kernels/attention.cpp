// Attention, as one operator or spelled out. It reads its inputs where they lie, so the transposes
// around it cost nothing.

#include <cmath>

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/steps/attention_step.hpp"

namespace stagewise::cpu {
namespace {

/// A view's last two axes, for each position of `batch`, to which its others are broadcast.
Matrices matrices_of(const View& view, const Shape& shape, const Shape& batch) {
  Strides strides = broadcast_strides(shape, view.strides, batch.size() + 2);
  Matrices all{view.slot, {}, strides[batch.size()], strides[batch.size() + 1]};
  strides.resize(batch.size());
  all.starts = offsets_of(batch, strides);
  for (std::int64_t& start : all.starts) {
    start += view.offset;
  }
  return all;
}

View in_row_major(Scheduler& scheduler, OperandIndex operand) {
  return {scheduler.read(operand, Layout::RowMajor), row_major_strides(scheduler.shape(operand))};
}

View with_contiguous_rows(Scheduler& scheduler, OperandIndex operand) {
  const View elements = scheduler.elements(operand);
  return elements.strides.back() == 1 ? elements : in_row_major(scheduler, operand);
}

/// Room for [..., heads, rows, width]. Where `heads_are_inner` it lies as [..., rows, heads,
/// width], as the next operation is likely to want it.
View output_room(Scheduler& scheduler, const Shape& shape, bool heads_are_inner) {
  View room{scheduler.scratch(element_count(shape)), row_major_strides(shape)};
  if (const std::size_t rank = shape.size(); heads_are_inner && rank > 2) {
    room.strides[rank - 3] = shape[rank - 1];
    room.strides[rank - 2] = shape[rank - 1] * shape[rank - 3];
  }
  return room;
}

bool has_inner_heads(const View& queries) {
  const std::size_t rank = queries.strides.size();
  return rank > 2 && queries.strides[rank - 3] < queries.strides[rank - 2];
}

/// False for vectors, for empty factors and for masks that add rows or keys.
bool schedule_spelled(Scheduler& scheduler, const SpelledAttention& spelled, Precision precision) {
  const OperandIndex output = scheduler.operation(spelled.operations.back()).outputs[0];
  for (const OperandIndex factor : {spelled.queries, spelled.keys, spelled.values}) {
    if (scheduler.shape(factor).size() < 2 || element_count(scheduler.shape(factor)) == 0) {
      return false;
    }
  }
  const Shape& shape = scheduler.shape(output);
  const Shape& query_shape = scheduler.shape(spelled.queries);
  const Shape batch(shape.begin(), shape.end() - 2);
  Shape scores = batch;
  scores.insert(scores.end(), {query_shape.end()[-2], scheduler.shape(spelled.keys).back()});
  for (const Masking& masking : spelled.maskings) {
    if (!broadcasts_to(scheduler.shape(masking.operand), scores)) {
      return false;
    }
  }

  const auto read = [&](OperandIndex operand, const View& view) {
    return matrices_of(view, scheduler.shape(operand), batch);
  };
  const View queries = with_contiguous_rows(scheduler, spelled.queries);
  const View room = output_room(scheduler, shape, has_inner_heads(queries));
  Attention attention{.rows = shape.end()[-2],
                      .depth = query_shape.back(),
                      .length = scores.back(),
                      .width = shape.back(),
                      .queries = read(spelled.queries, queries),
                      .keys = read(spelled.keys, scheduler.elements(spelled.keys)),
                      .values = read(spelled.values, scheduler.elements(spelled.values)),
                      .output = read(output, room),
                      .scale = spelled.scale,
                      .clears_nan = spelled.clears_nan};
  for (const Masking& masking : spelled.maskings) {
    attention.maskings.emplace_back(
        masking, read(masking.operand, in_row_major(scheduler, masking.operand)));
  }
  schedule_attention(scheduler, std::move(attention), precision);
  scheduler.defer(output, room);
  return true;
}

/// An operand of the operator as [batch, heads, steps, width].
struct ByHeads {
  ByHeads(View elements, Shape sizes, std::int64_t heads)
      : view(std::move(elements)), shape(std::move(sizes)) {
    if (shape.size() == 3) {
      const Strides& own = view.strides;
      shape = {shape[0], heads, shape[1], shape[2] / heads};
      view.strides = {own[0], shape[3] * own[2], own[1], own[2]};
    }
  }

  /// For `heads` heads, several of which may share one of its own.
  Matrices for_heads(std::int64_t items, std::int64_t heads) const {
    const Strides& own = view.strides;
    return matrices_of({view.slot, {own[0], own[1], 0, own[2], own[3]}, view.offset},
                       {shape[0], shape[1], 1, shape[2], shape[3]},
                       {items, shape[1], heads / shape[1]});
  }

  View view;
  Shape shape;
};

/// The keys or the values of all tokens: input 1 or 2, after its past. It is an output too.
ByHeads with_past(Scheduler& scheduler, const Operation& operation, std::size_t input) {
  const OperandIndex past = operation.input(input + 3);
  ByHeads fresh(scheduler.elements(operation.inputs[input]),
                scheduler.shape(operation.inputs[input]),
                operation.attributes.integer("kv_num_heads", 1));
  if (!past && operation.outputs.size() <= input) {
    return fresh;
  }
  Shape shape = fresh.shape;
  const std::int64_t before = past ? scheduler.shape(past)[2] : 0;
  shape[2] += before;
  const View all{operation.outputs.size() > input
                     ? scheduler.write(operation.outputs[input], Layout::RowMajor)
                     : scheduler.scratch(element_count(shape)),
                 row_major_strides(shape)};
  if (before > 0) {
    scheduler.add(
        copy_step(scheduler.shape(past), ElementType::Float32, all, scheduler.elements(past)));
  }
  scheduler.add(copy_step(fresh.shape, ElementType::Float32,
                          {all.slot, all.strides, before * shape[3]}, fresh.view));
  return {all, shape, shape[1]};
}

/// False for empty inputs, and for a mask that is shorter than the keys.
bool schedule_operator(Scheduler& scheduler, OperationIndex head, Precision precision) {
  const Operation& operation = scheduler.operation(head);
  const Attributes& attributes = operation.attributes;
  const OperandIndex mask = operation.input(3);
  const OperandIndex output = operation.outputs[0];
  const auto by_heads = [&](OperandIndex operand, const View& view, std::string_view count) {
    return ByHeads(view, scheduler.shape(operand), attributes.integer(count, 1));
  };
  const auto inputs = std::span(operation.inputs);
  const ByHeads queries =
      by_heads(inputs[0], with_contiguous_rows(scheduler, inputs[0]), "q_num_heads");
  const auto steps_in = [&](OperandIndex keys) {
    return keys ? scheduler.shape(keys).end()[-2] : 0;
  };
  const std::int64_t past = steps_in(operation.input(4));
  const Shape scores{queries.shape[0], queries.shape[1], queries.shape[2],
                     past + steps_in(inputs[1])};
  const auto is_empty = [&](OperandIndex input) {
    return element_count(scheduler.shape(input)) == 0;
  };
  if (std::ranges::any_of(inputs.first(3), is_empty) ||
      (mask && !broadcasts_to(scheduler.shape(mask), scores))) {
    return false;
  }
  const ByHeads keys = with_past(scheduler, operation, 1);
  const ByHeads values = with_past(scheduler, operation, 2);

  const Shape& shape = scheduler.shape(output);
  const View room =
      output_room(scheduler, shape, shape.size() == 4 && has_inner_heads(queries.view));
  const auto matrices = [&](const ByHeads& one) { return one.for_heads(scores[0], scores[1]); };
  Attention attention{
      .rows = scores[2],
      .depth = keys.shape[3],
      .length = scores[3],
      .width = values.shape[3],
      .queries = matrices(queries),
      .keys = matrices(keys),
      .values = matrices(values),
      .output = matrices(by_heads(output, room, "q_num_heads")),
      .scale = attributes.number("scale", static_cast<float>(1 / std::sqrt(keys.shape[3]))),
      .cap = attributes.number("softcap", 0),
      .past = past,
      .left_window = attributes.integer("left_window_size", -1),
      .right_window =
          attributes.flag("is_causal") ? 0 : attributes.integer("right_window_size", -1)};
  attention.clears_unseen = mask || attention.left_window >= 0;
  std::swap(attention.keys.row_stride, attention.keys.column_stride);
  if (mask) {
    const bool is_added = scheduler.fact(mask).type == ElementType::Float32;
    attention.maskings.emplace_back(
        Masking{mask, is_added ? std::optional(BinaryKind::Add) : std::nullopt, false,
                -std::numeric_limits<float>::infinity()},
        matrices_of(in_row_major(scheduler, mask), scheduler.shape(mask), {scores[0], scores[1]}));
  }
  schedule_attention(scheduler, std::move(attention), precision);
  scheduler.defer(output, room);
  return true;
}

/// Without counts of keys, and without its scores as an output.
bool is_simple_operator(const GraphView& view, OperationIndex head) {
  const Call call = view.call(head);
  if (!call.operation().is("Attention") || call.operation().outputs.size() > 3) {
    return false;
  }
  const auto is_float = [&](std::size_t input) {
    return !call.has(input) || call.type(input) == ElementType::Float32;
  };
  return is_float(0) && is_float(1) && is_float(2) &&
         (is_float(3) || call.type(3) == ElementType::Bool) && is_float(4) && is_float(5) &&
         call.has(4) == call.has(5) && !call.has(6);
}

}  // namespace

std::optional<Match> match_attention(const GraphView& view, OperationIndex head) {
  const std::optional<SpelledAttention> spelled = match_spelled_attention(view, head);
  if (!spelled && !is_simple_operator(view, head)) {
    return std::nullopt;
  }
  const std::vector<OperationIndex> operations = spelled ? spelled->operations : std::vector{head};
  const auto build = [=](Packing& packing) -> Kernel {
    return [=, precision = packing.tuning().precision](Scheduler& scheduler) {
      if (!(spelled ? schedule_spelled(scheduler, *spelled, precision)
                    : schedule_operator(scheduler, head, precision))) {
        schedule_plain(scheduler, operations);
      }
    };
  };
  return Match{operations, build};
}

}  // namespace stagewise::cpu
