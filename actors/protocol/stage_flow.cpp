#include "actors/protocol/stage_flow.hpp"

namespace stagewise {
namespace {

/// Fewer bytes than this take less memory than their message, which the bound on requests covers.
constexpr std::int64_t least_charged = 128;

constexpr std::size_t largest_bundle = 16;

/// The mark that stands for a run's outputs, if one of its inputs is a mark. A failure goes first.
std::optional<Value> mark_among(const std::vector<PortValue>& inputs) {
  std::optional<Value> mark;
  for (const PortValue& input : inputs) {
    if (std::holds_alternative<Failure>(input.value)) {
      return input.value;
    }
    if (std::holds_alternative<Skipped>(input.value)) {
      mark = Skipped();
    }
  }
  return mark;
}

}  // namespace

StageFlow::StageFlow(const Plan& plan, SubgraphIndex stage, const Limits& limits,
                     FindProgram find_program, Send send)
    : stage_(stage),
      subgraph_(plan.subgraphs[stage]),
      limits_(limits),
      find_program_(std::move(find_program)),
      send_(std::move(send)),
      join_(subgraph_.inputs.size()) {
  const Scheduling& scheduling = subgraph_.scheduling;
  limits_.batch = std::min(limits.batch, scheduling.batch.size);
  if (limits_.batch > 1) {
    batches_.emplace(stage, limits_.batch, scheduling.batch.delay);
  }
  if (scheduling.concurrency > 0) {
    limits_.runs = std::min(limits.runs, scheduling.concurrency);
  }
  for (std::size_t port = 0; port < subgraph_.outputs.size(); ++port) {
    const OutputPort& output = subgraph_.outputs[port];
    routes_.add(port, output.consumers);
    if (output.is_result) {
      routes_.add(port, {{SubgraphIndex(), plan.result_position(output.name)}});
    }
  }
  if (subgraph_.role == Role::FanOut) {
    fan_out_.emplace(subgraph_, limits.item_window);
  } else if (subgraph_.role == Role::Gather) {
    gather_.emplace(plan, stage);
  }
}

void StageFlow::receive(Delivery&& delivery) {
  Ticket& ticket = delivery.ticket;
  if (delivery.kind == Delivery::Kind::Credit) {
    fan_out_->credit(ticket, send_);
    return;
  }
  if (delivery.kind == Delivery::Kind::Notice) {
    if (passed_early_.erase(ticket.number) == 0) {
      turns_.add(ticket.request->lane, ticket.number);
      give_turn(ticket.request->lane);
    }
    return;
  }
  auto inputs = gather_ ? gather_->add(ticket, std::move(delivery.values), send_)
                        : join_.add(ticket, std::move(delivery.values));
  if (!inputs) {
    return;
  }
  Run run{std::move(ticket), std::move(*inputs)};
  run.program = find_program_(*run.ticket.request->version);
  const bool is_wanted = run.program && run.ticket.request->needs(stage_);
  if (const auto mark = is_wanted ? mark_among(run.inputs) : Skipped()) {
    pass_on(std::move(run), *mark);
    return;
  }
  for (const PortValue& input : run.inputs) {
    run.input_bytes += bytes_in(input.value);
  }
  run.ready = Clock::now();
  if (subgraph_.scheduling.in_order) {
    const std::uint64_t lane = run.ticket.request->lane;
    const std::uint64_t request = run.ticket.number;
    out_of_turn_.emplace(request, std::move(run));
    give_turn(lane);
  } else {
    add_ready(std::move(run));
  }
}

void StageFlow::add_ready(Run&& run) {
  Ticket ticket{run.ticket.number, nullptr, run.ticket.attempt, run.ticket.item,
                run.ticket.priority};
  const Run& kept = ready_.emplace_hint(ready_.end(), std::move(ticket), std::move(run))->second;
  if (batches_) {
    batches_->add(kept);
  }
}

Run StageFlow::take_ready(Ready::iterator entry) {
  if (batches_) {
    batches_->remove(entry->second);
  }
  return std::move(ready_.extract(entry).mapped());
}

void StageFlow::give_turn(std::uint64_t lane) {
  if (const std::optional<std::uint64_t> next = turns_.first(lane)) {
    if (auto entry = out_of_turn_.extract(*next)) {
      add_ready(std::move(entry.mapped()));
    }
  }
}

void StageFlow::sweep() {
  Runs stopped;
  for (auto entry = out_of_turn_.begin(); entry != out_of_turn_.end();) {
    if (const auto visited = entry++; !visited->second.ticket.request->needs(stage_)) {
      stopped.push_back(std::move(out_of_turn_.extract(visited).mapped()));
    }
  }
  for (auto entry = ready_.begin(); entry != ready_.end();) {
    if (const auto visited = entry++; !visited->second.ticket.request->needs(stage_)) {
      stopped.push_back(take_ready(visited));
    }
  }
  for (Run& run : stopped) {
    pass_on(std::move(run));
  }
}

Runs StageFlow::next_runs(std::int64_t bundled_bytes) {
  delay_ = {};
  if (ready_.empty() || running_ >= limits_.runs) {
    return {};
  }
  const auto first = first_that_may_grow();
  // A higher priority that is passed over here must start as soon as its bytes allow.
  delay_.for_bytes = first != ready_.begin();
  if (first == ready_.end()) {
    return {};
  }
  Runs runs = batches_ ? take_batch(first->second) : take_bundle(first, bundled_bytes);
  running_ += runs.empty() ? 0 : 1;
  return runs;
}

void StageFlow::finish(Runs runs) {
  --running_;
  for (Run& run : runs) {
    pass_on(std::move(run));
  }
}

std::optional<int> StageFlow::priority_without_place() const {
  const bool lacks_place =
      running_ >= limits_.runs && !ready_.empty() && may_grow(ready_.begin()->second);
  return lacks_place ? std::optional(ready_.begin()->first.priority) : std::nullopt;
}

void StageFlow::put_back(Runs runs) {
  --running_;
  for (Run& run : runs) {
    add_ready(std::move(run));
  }
}

bool StageFlow::may_grow(const Run& run) const {
  return limits_.budget == nullptr || !grows_.value_or(true) ||
         limits_.budget->lets_grow(run.ticket.rank());
}

StageFlow::Ready::iterator StageFlow::first_that_may_grow() {
  auto first = ready_.begin();
  while (first != ready_.end() && !may_grow(first->second)) {
    first = ready_.upper_bound({.number = UINT64_MAX, .priority = first->first.priority});
  }
  return first;
}

Runs StageFlow::take_bundle(Ready::iterator first, std::int64_t bundled_bytes) {
  const std::size_t share = std::min(ready_.size() / (limits_.runs - running_), largest_bundle);
  const auto is_small = [&](const Run& run) { return run.input_bytes <= bundled_bytes; };
  Runs runs;
  const auto joins = [&](const Run& run) {
    return run.ticket.priority == runs[0].ticket.priority && is_small(run) && may_grow(run);
  };
  auto next = first;
  do {
    runs.push_back(take_ready(next++));
  } while (runs.size() < share && is_small(runs[0]) && next != ready_.end() && joins(next->second));
  return runs;
}

Runs StageFlow::take_batch(const Run& first) {
  const Clock::time_point now = Clock::now();
  // If it waited for company, a batch of a lower priority would take its thread meanwhile.
  const bool is_contended = ready_.begin()->first.priority != ready_.rbegin()->first.priority;
  const std::vector<const Run*> members =
      is_contended ? batches_->batch_of(first) : batches_->due_batch(now);
  Runs runs;
  if (members.empty() || !may_grow(*members[0])) {
    delay_ = {!members.empty(), batches_->next_due(now)};
    return runs;
  }
  for (const Run* const member : members) {
    runs.push_back(take_ready(ready_.find(member->ticket)));
  }
  return runs;
}

void StageFlow::pass_on(Run&& run, const Value& mark) {
  Charge charge;
  if (!run.outputs) {
    run.outputs.emplace(subgraph_.outputs.size(), mark);
  } else if (limits_.budget != nullptr) {
    const std::int64_t bytes = bytes_in(*run.outputs);
    grows_ = grows_.value_or(false) || (bytes > run.input_bytes && bytes >= least_charged);
    charge = bytes >= least_charged ? limits_.budget->charge(bytes, run.ticket.priority) : nullptr;
  }
  run.inputs.clear();
  if (subgraph_.scheduling.in_order) {
    if (!turns_.remove(run.ticket.request->lane, run.ticket.number)) {
      passed_early_.insert(run.ticket.number);
    }
    give_turn(run.ticket.request->lane);
  }
  if (fan_out_) {
    fan_out_->open(run.ticket, std::move(*run.outputs), std::move(charge), send_);
  } else {
    routes_.dispatch(std::move(run.ticket), std::move(*run.outputs), charge, send_);
  }
}

}  // namespace stagewise
