#include "libpipeline/backends/cpu/schedule/scheduler.hpp"

#include <numeric>

namespace stagewise::cpu {

using Home = Schedule::Buffer::Home;

Scheduler::Scheduler(const Graph& graph, Facts facts, const std::vector<Layout>& input_layouts)
    : graph_(graph), facts_(std::move(facts)), places_(facts_.size()) {
  for (std::size_t port = 0; port < graph.inputs.size(); ++port) {
    places_[graph.inputs[port]] = {input_layouts[port],
                                   add_buffer({Home::Input, port}, bytes_of(graph.inputs[port]))};
  }
}

View Scheduler::view(OperandIndex operand) {
  const Layout made_in = layout(operand);
  return {read(operand, made_in), strides_of(made_in, shape(operand))};
}

View Scheduler::elements(OperandIndex operand) {
  Places& places = places_[operand];
  if (!places.as_made && places.deferred.slot) {
    touch(places.deferred.slot);
    return places.deferred;
  }
  if (!places.as_made) {
    if (!facts_[operand].value) {
      fail("internal error: {} is read before it is made", quote(graph_.names[operand]));
    }
    places.as_made = constant(facts_[operand].value);
  }
  return {touch(places.as_made), strides_of(places.made_in, shape(operand))};
}

Slot Scheduler::read(OperandIndex operand, Layout layout) {
  Places& places = places_[operand];
  const Shape& sizes = shape(operand);
  const bool is_as_made =
      same_addresses(sizes, strides_of(places.made_in, sizes), strides_of(layout, sizes));
  if (is_as_made && !places.deferred.slot) {
    return elements(operand).slot;
  }
  Slot& copy = is_as_made ? places.as_made : places.converted;
  // A deferred copy is the work of the operation that it stands for, and a conversion the reader's.
  const bool is_deferred = places.deferred.slot && !places.as_made;
  copy = copy ? copy : copy_of(operand, layout, is_deferred ? places.maker : kernel_);
  return touch(copy);
}

void Scheduler::defer(OperandIndex operand, const View& elements) {
  const Shape& sizes = shape(operand);
  for (const Layout candidate : {Layout::RowMajor, Layout::ChannelsLast}) {
    if (elements.offset == 0 &&
        same_addresses(sizes, elements.strides, strides_of(candidate, sizes))) {
      alias(operand, candidate, elements.slot);
      return;
    }
  }
  // It counts as made in the layout that is the shorter step from where it lies.
  const bool channels_are_nearer = sizes.size() > 2 && sizes[1] > 1 && sizes.back() > 1 &&
                                   elements.strides[1] > 0 &&
                                   elements.strides[1] < std::abs(elements.strides.back());
  places_[operand] = {.made_in = channels_are_nearer ? Layout::ChannelsLast : Layout::RowMajor,
                      .deferred = elements,
                      .maker = kernel_};
}

Slot Scheduler::write(OperandIndex operand, Layout layout) {
  const Slot slot = add_buffer({}, bytes_of(operand));
  alias(operand, layout, slot);
  return slot;
}

void Scheduler::alias(OperandIndex operand, Layout layout, Slot slot) {
  places_[operand] = {.made_in = layout, .as_made = slot, .maker = kernel_};
}

Slot Scheduler::scratch(std::int64_t floats) {
  return add_buffer({}, checked_byte_count(ElementType::Float32, Shape{floats}));
}

Slot Scheduler::constant(Tensor value) {
  return add_buffer({.home = Home::Constant, .constant = std::move(value)}, 0);
}

Slot Scheduler::add_buffer(Schedule::Buffer buffer, std::size_t bytes) {
  lifetimes_.add({bytes, kernel_, kernel_});
  times_read_.add(0);
  return schedule_.buffers.add(std::move(buffer));
}

Slot Scheduler::touch(Slot slot) {
  lifetimes_[slot].last = kernel_;
  ++times_read_[slot];
  return slot;
}

Slot Scheduler::copy_of(OperandIndex operand, Layout layout, std::size_t kernel) {
  const ElementType type = facts_[operand].type;
  const View source = elements(operand);
  const Slot slot = add_buffer({}, bytes_of(operand));
  const View target{slot, strides_of(layout, shape(operand))};
  schedule_.steps.push_back({copy_step(shape(operand), type, target, source), kernel});
  return slot;
}

std::size_t Scheduler::bytes_of(OperandIndex operand) const {
  return checked_byte_count(facts_[operand].type, shape(operand));
}

Schedule::Output Scheduler::add_output(std::size_t port, PortUse use) {
  const OperandIndex operand = graph_.outputs[port];
  Schedule::Output output{facts_[operand].type, shape(operand),
                          use == PortUse::Result ? Layout::RowMajor : layout(operand)};
  const std::size_t first_step = schedule_.steps.size();
  Slot slot = read(operand, output.layout);
  const Home home = schedule_.buffers[slot].home;
  const bool is_whole = lifetimes_[slot].bytes == bytes_of(operand) && home != Home::Constant;
  if (is_whole && home != Home::Workspace && use == PortUse::Internal) {
    output.shared = slot;
  } else if (is_whole && home == Home::Input) {
    output.input = schedule_.buffers[slot].place;
    const Slot source = std::exchange(slot, add_buffer({}, bytes_of(operand)));
    add([source, slot,
         copy = copy_step(Shape{element_count(output.shape)}, output.type, {slot, {1}},
                          {source, {1}})](const Frame& frame) {
      if (frame.bytes(slot) != frame.bytes(source)) {
        copy(frame);
      }
    });
  } else if (!is_whole || home != Home::Workspace) {
    slot = copy_of(operand, output.layout, kernel_);
  }
  for (std::size_t step = first_step; step < schedule_.steps.size(); ++step) {
    schedule_.steps[step].kernel = places_[operand].maker;
  }
  if (!output.shared) {
    schedule_.buffers[slot] = {Home::Output, port};  // So its producer writes straight into it.
  }
  return output;
}

void Scheduler::add_outputs(const std::vector<PortUse>& uses) {
  // Results first, since others may share their memory but they may share nobody's.
  schedule_.outputs.resize(uses.size());
  for (const PortUse use : {PortUse::Result, PortUse::Internal}) {
    for (std::size_t port = 0; port < uses.size(); ++port) {
      if (uses[port] == use) {
        schedule_.outputs[port] = add_output(port, use);
      }
    }
  }
}

std::vector<std::string> Scheduler::implementations() const {
  std::vector<std::string> all(kernel_, "view");
  for (const Schedule::OwnedStep& step : schedule_.steps) {
    if (step.kernel < kernel_) {
      all[step.kernel] = notes_.contains(step.kernel) ? notes_.at(step.kernel) : "";
    }
  }
  return all;
}

void Scheduler::add_rows(RowStep step) {
  row_steps_.emplace(schedule_.steps.size(), std::move(step));
  add(nullptr);
}

void Scheduler::link_chains() {
  std::vector<Schedule::OwnedStep> linked;
  // For each kernel, the first and the last that take turns with it.
  std::vector<std::size_t> starts(kernel_ + 1);
  std::iota(starts.begin(), starts.end(), 0);
  std::vector<std::size_t> ends = starts;
  for (std::size_t place = 0; place < schedule_.steps.size();) {
    Chain chain;
    std::vector<std::size_t> kernels;
    for (; row_steps_.contains(place); ++place) {
      RowStep& next = row_steps_.at(place);
      if (!chain.empty() && (!can_extend(chain, next) || times_read_[next.input] > 1)) {
        break;
      }
      if (!chain.empty()) {
        lifetimes_[next.input].bytes = 0;
      }
      chain.push_back(std::move(next));
      kernels.push_back(schedule_.steps[place].kernel);
    }
    if (chain.empty()) {
      linked.push_back(std::move(schedule_.steps[place++]));
      continue;
    }
    for (std::size_t kernel = kernels.front(); kernel <= kernels.back(); ++kernel) {
      starts[kernel] = std::min(starts[kernel], kernels.front());
      ends[kernel] = kernels.back();
    }
    linked.push_back({chain_step(std::move(chain), kernels), kernels.back()});
  }
  schedule_.steps = std::move(linked);
  for (Lifetime& lifetime : lifetimes_) {
    lifetime = {lifetime.bytes, starts[lifetime.first], ends[lifetime.last]};
  }
}

Schedule Scheduler::finish() && {
  link_chains();
  std::vector<Slot> pooled;
  std::vector<Lifetime> lifetimes;
  for (const Slot slot : lifetimes_.indices()) {
    if (schedule_.buffers[slot].home == Home::Workspace) {
      pooled.push_back(slot);
      lifetimes.push_back(lifetimes_[slot]);
    }
  }
  const MemoryPlan plan = plan_memory(lifetimes);
  for (std::size_t entry = 0; entry < pooled.size(); ++entry) {
    schedule_.buffers[pooled[entry]].place = plan.offsets[entry];
  }
  schedule_.workspace_bytes = plan.bytes;
  return std::move(schedule_);
}

}  // namespace stagewise::cpu
