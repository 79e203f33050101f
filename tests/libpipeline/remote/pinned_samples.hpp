#pragma once

#include "actors/wire/messages.hpp"
#include "graph/tensor/strings.hpp"
#include "libpipeline/compose/stage_source.hpp"

/// The values whose bytes tests/compatibility/0.2/protocol.txt pins. Each field is set by name, and
/// differs from its neighbours, so that no change to a struct goes unnoticed.
namespace stagewise::test::pinned {

template <typename Key, typename T>
Table<Key, T> table_of(std::vector<T> rows) {
  Table<Key, T> table;
  table.rows() = std::move(rows);
  return table;
}

inline Clock::time_point moment(int nanoseconds) {
  return Clock::time_point(std::chrono::nanoseconds(nanoseconds));
}

inline Tensor two_floats() {
  return Tensor::of<float>({2}, {1.5F, -2});
}

inline RemovedOperation removed() {
  return {.name = "gone", .type = "Neg", .reason = RemovedOperation::Reason::Constant};
}

inline Plan plan() {
  const Port port{.subgraph = SubgraphIndex(0), .index = 1};
  const BatchRule batch{.size = 4,
                        .delay = std::chrono::microseconds(5),
                        .inputs = {{.axis = 6, .padding = 7.5}, {}},
                        .outputs = {{.axis = 8, .padded_like = 1}}};
  const Subgraph subgraph{
      .backend = "cpu",
      .nodes = {"node"},
      .inputs = {"a", "b"},
      .outputs = {{.name = "y", .consumers = {port}, .is_result = true, .origins = {2}}},
      .estimated_seconds = 0.25,
      .scheduling = {.concurrency = 3,
                     .in_order = true,
                     .execution = Execution::Handler,
                     .cores = {9},
                     .batch = batch,
                     .hosts = {"a:1"}},
      .role = Role::FanOut,
      .spread = 10,
      .reasons = {"why"}};
  return {.subgraphs = table_of<SubgraphIndex, Subgraph>({subgraph}),
          .inputs = {{"x", {port}}},
          .outputs = {{"y", port}},
          .states = {{.name = "state", .initial = two_floats()}},
          .removed = {removed()}};
}

inline cluster::Prepare prepare() {
  using cluster::HostIndex;
  const cluster::Assignment::Group group{
      .hosts = {HostIndex(4), HostIndex(5)}, .periods = {0.5, 0.75}, .spreads_items = true};
  return {.version = 1,
          .plan_number = 2,
          .plan = plan(),
          .item_window = 3,
          .assignment = {.groups = {group}, .group_of = {0}},
          .self = HostIndex(4),
          .peers = {{HostIndex(5), {.address = "b:2", .token = 6}}},
          .manifests = {{SubgraphIndex(0), {{.high = 7, .low = 8, .size = 9}}}}};
}

inline cluster::Ready ready() {
  const NodeInfo node{.names = {"node"},
                      .types = {"Conv"},
                      .implementation = "conv",
                      .inputs = {"a"},
                      .outputs = {{.name = "b", .type = ElementType::Int64}},
                      .within = "loop/body"};
  const ProgramInfo info{.nodes = {node},
                         .inputs = {"x"},
                         .outputs = {"y"},
                         .removed = {removed()},
                         .weight_bytes = 3};
  return {.version = 1, .programs = {{SubgraphIndex(2), info}}, .refusal = "no"};
}

/// With each kind of value, and each form of tensor.
inline cluster::Values values() {
  const Tensor large = Tensor::of({256}, std::vector(256, 0.5F));
  Tensor image = allocate_tensor(ElementType::UInt8, {1, 2, 1, 2}, Layout::ChannelsLast);
  std::ranges::fill(image.bytes(), std::byte{7});
  const Failure failure{
      .message = "why", .kind = ErrorKind::Closed, .fault = Fault::Runtime, .host = 3};
  const cluster::RequestValues::Part part{
      .to = SubgraphIndex(10),
      .kind = Delivery::Kind::Values,
      .item = {11, 12},
      .values = {{0, two_floats()},
                 {1, failure},
                 {2, Skipped()},
                 {3, Items{.tensors = {large, Tensor(), large}}},
                 {4, image},
                 {5, string_tensor({2}, {"text", ""})},
                 {6, Tensor::sequence(ElementType::Float32, {two_floats()})},
                 {7, absent_optional(ElementType::Int32)}}};
  const cluster::RequestValues request{
      .request = 1,
      .attempt = 2,
      .version = 3,
      .replicas = {4},
      .selection =
          Selection{.stages = table_of<SubgraphIndex, bool>({true, false}), .results = {true}},
      .lane = 5,
      .stream = 6,
      .priority = -7,
      .profiling =
          cluster::RequestValues::Profiling{.recorder = 8, .records_nodes = true, .number = 9},
      .parts = {part},
      .receipt = 13,
      .label = "id"};
  return {.requests = {request}};
}

inline cluster::Account account() {
  using std::chrono::nanoseconds;
  const StageMetrics metrics{.requests = 1,
                             .failures = 2,
                             .queue_depth = 3,
                             .batch_fill = 0.5,
                             .waiting = {.buckets = {4}, .sum_seconds = 5},
                             .busy = {.buckets = {0, 6}, .sum_seconds = 7}};
  const TensorNote note{
      .type = ElementType::Int8, .shape = {8}, .layout = Layout::ChannelsLast, .bytes = 9};
  const NodeWork work{.implementation = "winograd", .outputs = {note}, .flops = 10};
  const NodeLog::Tally tally{.calls = 11,
                             .time = nanoseconds(12),
                             .flops = 13,
                             .bytes = {14},
                             .last = std::make_shared<const NodeWork>(work)};
  const Recording::Excerpt::Stage stage{
      .index = SubgraphIndex(15),
      .counts = {.requests = 16, .busy = nanoseconds(17), .waited = nanoseconds(18), .padding = 19},
      .calls = 20,
      .inputs = {{.last = note, .count = 21, .bytes = 22}},
      .outputs = {},
      .nodes = {.nodes = {tally}, .scratch_bytes = 23}};
  const Recording::RunSpan run{.request = 24,
                               .stage = SubgraphIndex(25),
                               .thread = 26,
                               .ready = moment(27),
                               .start = moment(28),
                               .end = moment(29),
                               .host = 30};
  const cluster::Account::OfPlan done{
      .metrics = {{SubgraphIndex(31), metrics}},
      .excerpt = {.stages = {stage}, .runs = {run}, .all_runs = 32}};
  return {.recorder = 33, .plans = {{34, done}}};
}

inline cluster::Status status() {
  const cluster::Status::Pipeline pipeline{.name = "pipeline 1",
                                           .title = "m.onnx",
                                           .stages = {7},
                                           .runs = 8,
                                           .failures = 9,
                                           .waiting = 10};
  return {.release = "0.2.0",
          .is_draining = true,
          .threads = 2,
          .uptime = std::chrono::nanoseconds(3),
          .processor_time = std::chrono::nanoseconds(4),
          .resident_bytes = 5,
          .free_bytes = 6,
          .backends = {"cpu"},
          .pipelines = {pipeline}};
}

inline std::map<std::string, cluster::Message> messages() {
  using namespace cluster;
  return {{"Hello", Hello{.silence = std::chrono::milliseconds(1),
                          .token = 2,
                          .byte_limit = 3,
                          .budget = "shared",
                          .title = "m.onnx"}},
          {"Welcome", Welcome{.token = 1,
                              .advertised = "a:1",
                              .threads = 2,
                              .gflops = 3.5,
                              .memory_bytes = 4,
                              .modules = {"f of l.so"},
                              .backends = {"cpu"},
                              .instance = 5}},
          {"Probe", Probe{.ballast = two_floats()}},
          {"Echo", Echo{.now = moment(1)}},
          {"Prepare", prepare()},
          {"Want", Want{.blob = {.high = 1, .low = 2, .size = 9}, .offset = 4, .size = 5}},
          {"Slice", Slice{.bytes = Tensor::of<std::uint8_t>({3}, {1, 2, 3})}},
          {"Ready", ready()},
          {"Release", Release{.version = 1}},
          {"Begin", Begin{.attempt = 1}},
          {"Values", values()},
          {"Receipt", Receipt{.number = 1}},
          {"Cancel", Cancel{.requests = {2, 3}, .oldest = 1}},
          {"Cutoff", Cutoff{.peer = 2, .was_open = true, .reason = "why"}},
          {"Leaving", Leaving{.reason = "why"}},
          {"Audit", Audit()},
          {"Account", account()},
          {"Inquiry", Inquiry()},
          {"Status", status()}};
}

/// y = x + {1.5, -2}
inline Graph addition() {
  Graph graph;
  const Fact pair{.type = ElementType::Float32, .shape = Shape{2}};
  const OperandIndex x = graph.add_operand("x", pair);
  const OperandIndex weight = graph.add_operand("w", Fact::of(two_floats()));
  const OperandIndex y = graph.add_operand("y", pair);
  graph.operations.add(
      {.name = "sum", .type = "Add", .opset = 17, .inputs = {x, weight}, .outputs = {y}});
  graph.inputs = {x};
  graph.outputs = {y};
  return graph;
}

/// It means nothing, but has all that a graph can.
inline Graph full_graph() {
  const OpaqueAttribute opaque{.bytes = "proto",
                               .type = ElementType::Int8,
                               .is_sequence = true,
                               .raw_data = two_floats(),
                               .raw_type = 4,
                               .raw_shape = {5}};
  Graph graph = addition();
  graph.add_operand("list", {.type = ElementType::Bool, .is_sequence = true});
  graph.add_operand("maybe", {.type = ElementType::Bool, .is_optional = true});
  graph.add_operand("size", {.shape = Shape{free_size}, .follows_shapes = true});
  graph.operations.add({.name = "all",
                        .domain = "domain",
                        .type = "Type",
                        .opset = 6,
                        .attributes = {{"a", std::int64_t{1}},
                                       {"b", 2.5F},
                                       {"c", std::string("text")},
                                       {"d", Integers{3}},
                                       {"e", std::vector{4.5F}},
                                       {"f", std::vector<std::string>{"word"}},
                                       {"g", two_floats()},
                                       {"h", std::make_shared<const Graph>(addition())},
                                       {"i", opaque}},
                        .inputs = {OperandIndex(), OperandIndex(3)},
                        .outputs = {OperandIndex(4)},
                        .captures = {OperandIndex(5)},
                        .is_break = true,
                        .refusal = "no"});
  graph.removed = {removed()};
  return graph;
}

inline TensorInfo port(const std::string& name) {
  return {.name = name,
          .type = ElementType::Float32,
          .shape = Shape{2},
          .is_sequence = false,
          .is_optional = true,
          .labels = two_floats()};
}

/// The kinds of program that a worker is sent, but for a model's.
inline std::map<std::string, StageSource::Kind> functions() {
  const FunctionName function{.library = "l.so",
                              .name = "f",
                              .settings = {{"a", "1"}},
                              .inherited = {{"b", "2"}},
                              .concurrency = 3,
                              .ports = {.inputs = {port("x")},
                                        .optional_inputs = {port("o")},
                                        .outputs = {port("y")},
                                        .stated_shapes = {{"y", {4}}}}};
  return {{"StandIn",
           StageSource::StandIn{
               .function = function, .graph = addition(), .outputs = {PortUse::Result}}},
          {"Call",
           StageSource::Call{
               .function = function, .outputs = {{"y", PortUse::Resident}}, .inputs = {"x"}}},
          {"Gather", StageSource::Gather{.ports = {port("y")}}}};
}

}  // namespace stagewise::test::pinned
