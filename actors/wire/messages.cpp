#include "actors/wire/messages.hpp"

#include "actors/wire/archive.hpp"
#include "graph/base/limits.hpp"

namespace stagewise::cluster {
namespace {

bool has_stage(const Plan& plan, SubgraphIndex stage) {
  return stage.position() < plan.subgraphs.size();
}

void check(const Plan& plan) {
  for (const Subgraph& subgraph : plan.subgraphs) {
    const BatchRule& batch = subgraph.scheduling.batch;
    Unpacker::require(batch.size == 1 ||
                      (batch.size > 1 && batch.inputs.size() == subgraph.inputs.size() &&
                       batch.outputs.size() == subgraph.outputs.size()));
    Unpacker::require(subgraph.role != Role::FanOut || !subgraph.outputs.empty());
    for (const OutputPort& output : subgraph.outputs) {
      for (const Port& port : output.consumers) {
        Unpacker::require(has_stage(plan, port.subgraph) &&
                          port.index < plan.subgraphs[port.subgraph].inputs.size());
      }
    }
  }
}

void check(const Prepare& prepare) {
  check(prepare.plan);
  const Assignment& assignment = prepare.assignment;
  Unpacker::require(assignment.group_of.size() == prepare.plan.subgraphs.size());
  for (const SubgraphIndex stage : prepare.plan.subgraphs.indices()) {
    Unpacker::require(assignment.group_of[stage.position()] < assignment.groups.size());
    Unpacker::require(!assignment.group_at(stage).hosts.empty() &&
                      assignment.is_at(stage, prepare.self) == prepare.manifests.contains(stage));
  }
  for (const auto& [stage, blobs] : prepare.manifests) {
    Unpacker::require(has_stage(prepare.plan, stage) && !blobs.empty());
    for (const BlobKey& blob : blobs) {
      Unpacker::require(blob.size > 0 && blob.size <= limits::tensor_bytes);
    }
  }
}

bool fits(const Values::Part& part, const Plan& plan) {
  if (part.to && !has_stage(plan, part.to)) {
    return false;
  }
  if (part.kind != Delivery::Kind::Values) {
    return part.to &&
           (part.kind == Delivery::Kind::Notice ||
            (part.kind == Delivery::Kind::Credit && plan.subgraphs[part.to].role == Role::FanOut));
  }
  const std::size_t ports = part.to ? plan.subgraphs[part.to].inputs.size() : plan.outputs.size();
  return part.arrivals.empty() == (ports == 0) &&
         std::ranges::all_of(part.arrivals, [&](const auto& entry) { return entry.first < ports; });
}

}  // namespace

Payload encode(const Message& message) {
  return pack(message);
}

Message decode(const Payload& payload) {
  auto message = unpack<Message>(payload);
  if (const auto* const prepare = std::get_if<Prepare>(&message)) {
    check(*prepare);
  }
  return message;
}

std::vector<Delivery> deliveries_in(Values values, const std::shared_ptr<Request>& job) {
  const Plan& plan = job->deployment->plan();
  Unpacker::require(!job->selection || job->selection->stages.size() == plan.subgraphs.size());
  std::vector<Delivery> deliveries;
  for (Values::Part& part : values.parts) {
    Unpacker::require(fits(part, plan));
    Delivery& delivery = deliveries.emplace_back(Delivery{
        {{values.request, values.attempt, std::move(part.item)}, job}, {}, part.kind, part.to});
    for (auto& [port, value] : part.arrivals) {
      delivery.arrivals.push_back({port, std::move(value)});
    }
  }
  return deliveries;
}

void sign_failures(Delivery& delivery, HostIndex host) {
  for (PortValue& arrival : delivery.arrivals) {
    if (auto* const failure = std::get_if<Failure>(&arrival.value);
        failure != nullptr && !failure->host) {
      failure->host = static_cast<std::uint32_t>(host.position());
    }
  }
}

}  // namespace stagewise::cluster
