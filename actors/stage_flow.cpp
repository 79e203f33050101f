#include "actors/stage_flow.hpp"

#include "actors/batch.hpp"

namespace stagewise {
namespace {

/// Fewer bytes than this take less memory than their message, which the bound on requests covers.
constexpr std::int64_t least_charged = 128;

constexpr std::size_t largest_bundle = 8;

/// The mark that stands for a run's outputs, if one of its inputs is a mark. A failure goes first.
std::optional<Value> mark_among(const std::vector<Arrival>& inputs) {
  std::optional<Value> mark;
  for (const Arrival& input : inputs) {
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

StageFlow::StageFlow(const Plan& plan, SubgraphIndex stage, const Limits& limits, Send send)
    : stage_(stage),
      subgraph_(plan.subgraphs[stage]),
      limits_(limits),
      send_(std::move(send)),
      join_(subgraph_.inputs.size()) {
  const Scheduling& scheduling = subgraph_.scheduling;
  limits_.batch = std::min(limits.batch, scheduling.batch.size);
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

void StageFlow::receive(Delivery delivery) {
  Errand& errand = delivery.errand;
  if (delivery.kind == Delivery::Kind::Credit) {
    fan_out_->credit(errand.ticket, send_);
    return;
  }
  if (delivery.kind == Delivery::Kind::Notice) {
    if (passed_early_.erase(errand.ticket.request) == 0) {
      turns_.add(errand.job->lane, errand.ticket.request);
    }
    return;
  }
  auto inputs = gather_ ? gather_->add(errand, std::move(delivery.arrivals), send_)
                        : join_.add(errand.ticket, std::move(delivery.arrivals));
  if (!inputs) {
    return;
  }
  Run run{std::move(errand), std::move(*inputs)};
  if (const auto mark = run.errand.job->needs(stage_) ? mark_among(run.inputs) : Skipped()) {
    pass_on(std::move(run), *mark);
    return;
  }
  for (const Arrival& input : run.inputs) {
    run.input_bytes += bytes_in(input.value);
  }
  Ticket ticket = run.errand.ticket;
  run.ready = Clock::now();
  ready_.emplace_hint(ready_.end(), std::move(ticket), std::move(run));
}

void StageFlow::sweep() {
  for (auto entry = ready_.begin(); entry != ready_.end();) {
    if (const auto visited = entry++; !visited->second.errand.job->needs(stage_)) {
      pass_on(std::move(ready_.extract(visited).mapped()));
    }
  }
}

Runs StageFlow::next_runs(std::int64_t bundled_bytes) {
  delay_ = {};
  for (auto first = ready_.begin(); first != ready_.end() && running_ < limits_.runs; ++first) {
    if (!has_turn(first->second)) {
      continue;
    }
    if (!may_grow(first->second)) {
      delay_.for_bytes = true;
      break;
    }
    Runs runs;
    if (limits_.batch == 1) {
      runs = take_bundle(first, bundled_bytes);
    } else {
      const std::vector<Ready::iterator> members = companions(first);
      const Clock::time_point due = first->second.ready + subgraph_.scheduling.batch.delay;
      if (members.size() < limits_.batch && Clock::now() < due) {
        delay_.until = std::min(delay_.until.value_or(due), due);
        continue;
      }
      for (const auto& member : members) {
        runs.push_back(std::move(ready_.extract(member).mapped()));
      }
    }
    ++running_;
    return runs;
  }
  return {};
}

void StageFlow::finish(Runs runs) {
  --running_;
  for (Run& run : runs) {
    pass_on(std::move(run));
  }
}

bool StageFlow::has_turn(const Run& run) const {
  return !subgraph_.scheduling.in_order ||
         turns_.first(run.errand.job->lane) == run.errand.ticket.request;
}

bool StageFlow::may_grow(const Run& run) const {
  return limits_.budget == nullptr || !grows_.value_or(true) ||
         limits_.budget->lets_grow(run.errand.ticket.request);
}

Runs StageFlow::take_bundle(Ready::iterator first, std::int64_t bundled_bytes) {
  const std::size_t share = std::min(ready_.size() / (limits_.runs - running_), largest_bundle);
  const auto is_small = [&](const Run& run) { return run.input_bytes <= bundled_bytes; };
  Runs runs;
  do {
    runs.push_back(std::move(ready_.extract(first++).mapped()));
  } while (runs.size() < share && first != ready_.end() && is_small(runs[0]) &&
           is_small(first->second) && has_turn(first->second) && may_grow(first->second));
  return runs;
}

std::vector<StageFlow::Ready::iterator> StageFlow::companions(Ready::iterator first) {
  std::vector<Ready::iterator> members{first};
  for (auto other = std::next(first); other != ready_.end() && members.size() < limits_.batch;
       ++other) {
    if (has_turn(other->second) && can_merge(stage_, first->second, other->second)) {
      members.push_back(other);
    }
  }
  return members;
}

void StageFlow::pass_on(Run&& run, const Value& mark) {
  Charge charge;
  if (!run.outputs) {
    run.outputs.emplace(subgraph_.outputs.size(), mark);
  } else if (limits_.budget != nullptr) {
    const std::int64_t bytes = bytes_in(*run.outputs);
    grows_ = grows_.value_or(false) || (bytes > run.input_bytes && bytes >= least_charged);
    charge = bytes >= least_charged ? limits_.budget->charge(bytes) : nullptr;
  }
  run.inputs.clear();
  if (const std::uint64_t request = run.errand.ticket.request;
      subgraph_.scheduling.in_order && !turns_.remove(run.errand.job->lane, request)) {
    passed_early_.insert(request);
  }
  if (fan_out_) {
    fan_out_->open(run.errand, std::move(*run.outputs), std::move(charge), send_);
  } else {
    routes_.dispatch(std::move(run.errand), std::move(*run.outputs), charge, send_);
  }
}

}  // namespace stagewise
