#include "actors/wire/messages.hpp"

#include "actors/wire/archive.hpp"
#include "graph/base/limits.hpp"

namespace stagewise::cluster {
namespace {

bool has_stage(const Plan& plan, SubgraphIndex stage) {
  return stage.position() < plan.subgraphs.size();
}

void check(const Plan& plan) {
  for (const auto& [name, ports] : plan.inputs) {
    for (const Port& port : ports) {
      require_sound(has_stage(plan, port.subgraph));
    }
  }
  for (const Subgraph& subgraph : plan.subgraphs) {
    const BatchRule& batch = subgraph.scheduling.batch;
    require_sound(batch.size == 1 ||
                  (batch.size > 1 && batch.inputs.size() == subgraph.inputs.size() &&
                   batch.outputs.size() == subgraph.outputs.size()));
    require_sound(subgraph.role != Role::FanOut || !subgraph.outputs.empty());
    for (const OutputPort& output : subgraph.outputs) {
      for (const Port& port : output.consumers) {
        require_sound(has_stage(plan, port.subgraph) &&
                      port.index < plan.subgraphs[port.subgraph].inputs.size());
      }
    }
  }
}

void check(const Prepare& prepare) {
  check(prepare.plan);
  const Assignment& assignment = prepare.assignment;
  require_sound(assignment.group_of.size() == prepare.plan.subgraphs.size());
  for (const SubgraphIndex stage : prepare.plan.subgraphs.indices()) {
    require_sound(assignment.group_of[stage.position()] < assignment.groups.size());
    require_sound(!assignment.group_at(stage).hosts.empty() &&
                  assignment.is_at(stage, prepare.self) == prepare.manifests.contains(stage));
  }
  for (const auto& [stage, blobs] : prepare.manifests) {
    require_sound(has_stage(prepare.plan, stage) && !blobs.empty());
    for (const BlobKey& blob : blobs) {
      require_sound(blob.size > 0 && blob.size <= limits::tensor_bytes);
    }
  }
}

bool fits(const RequestValues::Part& part, const Plan& plan) {
  if (part.to && !has_stage(plan, part.to)) {
    return false;
  }
  if (part.kind != Delivery::Kind::Values) {
    return part.to &&
           (part.kind == Delivery::Kind::Notice ||
            (part.kind == Delivery::Kind::Credit && plan.subgraphs[part.to].role == Role::FanOut));
  }
  const std::size_t ports = part.to ? plan.subgraphs[part.to].inputs.size() : plan.outputs.size();
  return part.values.empty() == (ports == 0) &&
         std::ranges::all_of(part.values, [&](const auto& entry) { return entry.first < ports; });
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

std::vector<Delivery> deliveries_in(RequestValues values, const std::shared_ptr<Request>& request,
                                    const Charge& charge) {
  const Plan& plan = request->topology().plan;
  require_sound(!request->selection || request->selection->stages.size() == plan.subgraphs.size());
  std::vector<Delivery> deliveries;
  for (RequestValues::Part& part : values.parts) {
    require_sound(fits(part, plan));
    Ticket ticket{values.request, request, values.attempt, std::move(part.item), values.priority};
    Delivery& delivery =
        deliveries.emplace_back(Delivery{std::move(ticket), {}, part.kind, part.to});
    for (auto& [port, value] : part.values) {
      delivery.values.push_back({port, std::move(value), charge});
    }
  }
  return deliveries;
}

}  // namespace stagewise::cluster
