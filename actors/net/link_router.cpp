#include "actors/net/link_router.hpp"

namespace stagewise::cluster {
namespace {

/// Below this a receipt would cost much of what the values do, and the bound on requests suffices.
constexpr std::int64_t least_confirmed = 64 << 10;

RequestValues header_of(const Ticket& ticket) {
  const Request& request = *ticket.request;
  RequestValues values{ticket.number,     ticket.attempt, request.version->number, request.replicas,
                       request.selection, request.lane,   request.stream,          ticket.priority};
  values.label = request.label;
  if (const Recorder* const recorder = request.recorder.get()) {
    values.profiling = {recorder->serial(), recorder->records_nodes(), request.recorded_as};
  }
  return values;
}

std::int64_t bytes_in(const RequestValues& values) {
  std::int64_t bytes = 0;
  for (const RequestValues::Part& part : values.parts) {
    for (const auto& [port, value] : part.values) {
      bytes += stagewise::bytes_in(value);
    }
  }
  return bytes;
}

}  // namespace

LinkRouter::LinkRouter(Network& network, std::shared_ptr<Budget> budget, Post post,
                       FindLink find_link)
    : network_(network),
      budget_(std::move(budget)),
      post_(std::move(post)),
      find_link_(std::move(find_link)) {}

bool LinkRouter::forward(Delivery& delivery) {
  Ticket& ticket = delivery.ticket;
  const Deployment& deployment = Deployment::of(*ticket.request);
  for (PortValue& value : delivery.values) {
    if (auto* const failure = std::get_if<Failure>(&value.value)) {
      failure->host = failure->host.value_or(deployment.self.position());
    }
  }
  const HostIndex host = deployment.host_of(delivery);
  if (host == deployment.self) {
    return false;
  }
  if (outgoing_.empty()) {
    post_([] {});
  }
  const LinkId link = find_link_(deployment, host);
  // A stage that keeps order learns that order from the notices, so none may pass another.
  const int priority = deployment.topology->has_ordered_stage ? 0 : ticket.priority;
  Outgoing& outgoing = outgoing_[{priority, link}];
  if (outgoing.last.request != ticket.request) {
    outgoing.last.request ? seal(outgoing, priority, false) : void();
    outgoing.message.requests.push_back(header_of(ticket));
    outgoing.last = {.link = link, .request = ticket.request};
  }
  RequestValues::Part part{delivery.to, delivery.kind, std::move(ticket.item)};
  for (PortValue& value : delivery.values) {
    part.values.emplace_back(value.port, std::move(value.value));
    outgoing.last.charges.push_back(std::move(value.charge));
  }
  outgoing.message.requests.back().parts.push_back(std::move(part));
  return true;
}

void LinkRouter::seal(Outgoing& outgoing, int priority, bool is_due) {
  const LinkId link = outgoing.last.link;
  RequestValues& last = outgoing.message.requests.back();
  if (bytes_in(last) >= least_confirmed) {
    last.receipt = ++last_receipt_;
    unconfirmed_[last.receipt] = std::move(outgoing.last);
  }
  if (is_due || last.receipt != 0) {
    network_.send(link, encode(std::exchange(outgoing.message, {})), Urgency::Disposable, priority);
  }
}

void LinkRouter::flush() {
  for (auto& [key, outgoing] : std::exchange(outgoing_, {})) {
    seal(outgoing, key.first, true);
  }
  send_receipts();
  if (!receipts_due_.empty()) {
    budget_->watch(this, [post = post_] { post([] {}); });
    send_receipts();
  }
}

// While unread results fill the budget, workers must not go on making more.
void LinkRouter::send_receipts() {
  while (!receipts_due_.empty() && !budget_->waits_for_reader(receipts_due_.begin()->first)) {
    const DueReceipt due = receipts_due_.extract(receipts_due_.begin()).mapped();
    network_.send(due.link, encode(due.receipt), Urgency::Urgent);
  }
}

std::vector<Delivery> LinkRouter::unpack(LinkId link, Values values,
                                         const FindRequest& find_request) {
  std::vector<Delivery> deliveries;
  for (RequestValues& one : values.requests) {
    Charge charge = budget_->charge(bytes_in(one), one.priority);
    if (one.receipt != 0) {
      const std::pair due(one.priority, DueReceipt{link, {one.receipt}});
      charge = Charge(nullptr, [this, due, post = post_, held = charge](const void*) {
        post([this, due] { receipts_due_.insert(due); });
      });
    }
    if (const std::shared_ptr<Request> request = find_request(one)) {
      std::ranges::move(deliveries_in(std::move(one), request, charge),
                        std::back_inserter(deliveries));
    }
  }
  return deliveries;
}

void LinkRouter::discard() {
  outgoing_.clear();
  unconfirmed_.clear();
}

void LinkRouter::forget_closed(const std::function<bool(LinkId)>& is_open) {
  std::erase_if(unconfirmed_, [&](const auto& entry) { return !is_open(entry.second.link); });
}

}  // namespace stagewise::cluster
