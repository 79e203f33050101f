#include "libpipeline/pipeline_file/options.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "graph/base/limits.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/core/options.hpp"
#include "libpipeline/io/scalars.hpp"

namespace stagewise {
namespace {

/// In the order of `RunsOn`.
std::vector<std::string> runs_on_names() {
  return {"compute_thread", "blocking_thread", "handler"};
}

template <typename Value>
Entry value_entry(const Value& value) {
  return Entry::of(fmt::format("{}", value));
}

/// Leaves `target` as it is if the key is missing.
void read_count(const Entry& parent, std::string_view key, int& target,
                int most = std::numeric_limits<int>::max()) {
  if (const Entry* const entry = parent.find(key)) {
    target = static_cast<int>(entry->integer(0, most));
  }
}

void write_count(Entry& parent, std::string key, std::int64_t count) {
  if (count != 0) {
    parent.set(std::move(key), value_entry(count));
  }
}

std::optional<int> read_axis(const Entry& port) {
  const Entry* const axis = port.find("axis");
  if (axis != nullptr && lower_case(axis->text()) == "none") {
    return std::nullopt;
  }
  return axis != nullptr ? static_cast<int>(axis->integer()) : 0;
}

Entry axis_entry(std::optional<int> axis) {
  Entry port;
  port.set("axis", axis ? value_entry(*axis) : Entry::of("none"));
  return port;
}

/// Attention masks are padded with minus infinity.
double read_padding(const Entry& entry) {
  const std::string text = lower_case(entry.text());
  for (const double special : {HUGE_VAL, -HUGE_VAL, std::nan("")}) {
    const std::string plain = fmt::format("{}", special);
    if (text == plain || text == std::string(plain).insert(plain.size() - 3, ".")) {
      return special;
    }
  }
  return entry.number();
}

Batching read_batching(const Entry& entry) {
  entry.allow({"size", "delay_ms", "inputs", "outputs"});
  Batching batching{.size = static_cast<int>(entry.at("size").integer(1, limits::batch))};
  if (const Entry* const delay = entry.find("delay_ms")) {
    batching.delay =
        std::chrono::microseconds(std::llround(1000 * std::clamp(delay->number(), -1.0, 1e12)));
  }
  for (const Entry& port : entry["inputs"].map()) {
    port.allow({"axis", "padding"});
    const Entry* const padding = port.find("padding");
    batching.inputs[port.key] = {
        read_axis(port), padding != nullptr ? std::optional(read_padding(*padding)) : std::nullopt};
  }
  for (const Entry& port : entry["outputs"].map()) {
    port.allow({"axis", "padded_like"});
    const Entry* const like = port.find("padded_like");
    batching.outputs[port.key] = {read_axis(port), like != nullptr ? like->text() : ""};
  }
  return batching;
}

Entry batching_entry(const Batching& batching) {
  Entry inputs;
  for (const auto& [name, input] : batching.inputs) {
    inputs.set(name, axis_entry(input.axis));
    if (input.padding) {
      inputs.children.back().set("padding", value_entry(*input.padding));
    }
  }
  Entry outputs;
  for (const auto& [name, output] : batching.outputs) {
    outputs.set(name, axis_entry(output.axis));
    if (!output.padded_like.empty()) {
      outputs.children.back().set("padded_like", Entry::of(output.padded_like));
    }
  }
  Entry entry;
  entry.set("size", value_entry(batching.size));
  entry.set("delay_ms", value_entry(static_cast<double>(batching.delay.count()) / 1000));
  entry.set("inputs", inputs);
  entry.set("outputs", outputs);
  return entry;
}

/// What models and functions have in common.
template <typename ModuleOptions>
void read_scheduling(const Entry& module, ModuleOptions& options) {
  read_count(module, "concurrency", options.concurrency);
  if (const Entry* const cores = module.find("cores")) {
    options.cores = mapped<int>(cores->list(), [](const Entry& core) { return core.integer(); });
  }
  if (const Entry* const workers = module.find("workers")) {
    options.workers = workers->texts();
  }
  if (const Entry* const batch = module.find("batch")) {
    options.batching = read_batching(*batch);
  }
}

template <typename AnyOptions>
void read_backends(const Entry& entry, AnyOptions& options) {
  options.backends = entry["backends"].texts();
  for (const Entry& pin : entry["place"].map()) {
    options.place[pin.key] = pin.text();
  }
}

template <typename AnyOptions>
void write_backends(Entry& entry, const AnyOptions& options) {
  entry.set_unless_empty("backends", list_entry(options.backends));
  Entry pins;
  for (const auto& [key, backend] : options.place) {
    pins.set(key, Entry::of(backend));
  }
  entry.set_unless_empty("place", std::move(pins));
}

/// An item may hold several, between commas, so that one environment variable can give them all.
std::vector<std::string> read_addresses(const Entry& entry) {
  std::vector<std::string> addresses;
  for (const Entry& item : entry.list()) {
    std::istringstream parts(item.text());
    for (std::string part; std::getline(parts, part, ',');) {
      if (const std::string address(trimmed(part)); !address.empty()) {
        addresses.push_back(address);
      }
    }
  }
  return addresses;
}

}  // namespace

ElementType read_type(const Entry& entry) {
  using enum ElementType;
  const std::vector types{Float32, Float64, Float16, BFloat16, Bool,   Int8,   Int16,
                          Int32,   Int64,   UInt8,   UInt16,   UInt32, UInt64, String};
  return types[entry.choice(mapped<std::string>(types, name_of))];
}

Shape read_shape(const Entry& entry) {
  return mapped(entry.list(), [](const Entry& size) {
    const bool is_free = lower_case(size.text()) == "any";
    return is_free ? free_size : size.integer(free_size, limits::tensor_bytes);
  });
}

TensorInfo read_port(const Entry& entry) {
  entry.allow({"type", "shape", "sequence", "optional"});
  TensorInfo port{entry.key};
  if (const Entry* const type = entry.find("type")) {
    port.type = read_type(*type);
  }
  if (const Entry* const shape = entry.find("shape"); shape && shape->kind != Entry::Kind::Empty) {
    port.shape = read_shape(*shape);
  }
  port.is_sequence = entry.is_set("sequence");
  port.is_optional = entry.is_set("optional");
  return port;
}

Entry port_entry(const TensorInfo& port) {
  Entry entry;
  if (port.type != ElementType::Undefined) {
    entry.set("type", value_entry(name_of(port.type)));
  }
  if (port.shape) {
    entry.set("shape", list_entry(*port.shape));
  }
  if (port.is_sequence) {
    entry.set("sequence", value_entry(true));
  }
  if (port.is_optional) {
    entry.set("optional", value_entry(true));
  }
  return entry;
}

std::optional<FunctionOptions> read_function_options(const Entry& module, FunctionOptions options) {
  const auto is_given = [&](const char* key) { return module.find(key) != nullptr; };
  if (std::ranges::none_of(
          std::array{"concurrency", "cores", "batch", "in_order", "runs_on", "workers"},
          is_given)) {
    return std::nullopt;
  }
  read_scheduling(module, options);
  if (const Entry* const in_order = module.find("in_order")) {
    options.in_order = in_order->flag();
  }
  if (const Entry* const runs_on = module.find("runs_on")) {
    options.runs_on = static_cast<RunsOn>(runs_on->choice(runs_on_names()));
  }
  return options;
}

void write_options(Entry& module, const FunctionOptions& options) {
  module.set("concurrency", value_entry(options.concurrency));
  module.set("in_order", value_entry(options.in_order));
  module.set("runs_on", Entry::of(runs_on_names()[static_cast<std::size_t>(options.runs_on)]));
  module.set("cores", list_entry(options.cores));
  module.set("batch", batching_entry(options.batching));
  module.set("workers", list_entry(options.workers));
}

ModelOptions read_model_options(const Entry& module) {
  ModelOptions options{.cuts = module["cuts"].texts(),
                       .inputs = module["from"].texts(),
                       .outputs = module["to"].texts()};
  if (const Entry* const plan = module.find("plan")) {
    options.plan = plan->path();
  }
  read_backends(module, options);
  read_count(module, "stages", options.stages, limits::stages);
  read_scheduling(module, options);
  return options;
}

void write_options(Entry& module, const ModelOptions& options) {
  write_backends(module, options);
  write_count(module, "stages", options.stages);
  write_count(module, "concurrency", options.concurrency);
  module.set_unless_empty("cuts", list_entry(options.cuts));
  module.set_unless_empty("from", list_entry(options.inputs));
  module.set_unless_empty("to", list_entry(options.outputs));
  module.set_unless_empty("workers", list_entry(options.workers));
  module.set_unless_empty("cores", list_entry(options.cores));
  if (options.batching.size > 1) {
    module.set("batch", batching_entry(options.batching));
  }
}

Options read_pipeline_options(const Entry& entry) {
  entry.allow({"threads", "in_flight", "in_flight_bytes", "precision", "low_memory", "backends",
               "place", "workers", "keys"});
  Options options{.workers = read_addresses(entry["workers"])};
  if (const Entry* const keys = entry.find("keys"); keys != nullptr && !keys->text().empty()) {
    options.keys = keys->path();
  }
  read_backends(entry, options);
  read_count(entry, "threads", options.threads, limits::threads);
  read_count(entry, "in_flight", options.in_flight);
  if (const Entry* const bytes = entry.find("in_flight_bytes")) {
    options.in_flight_bytes = bytes->parsed(io::parse_bytes);
  }
  if (const Entry* const precision = entry.find("precision")) {
    options.precision = static_cast<Precision>(precision->choice(precision_names()));
  }
  options.low_memory = entry.is_set("low_memory");
  return options;
}

void write_options(Entry& entry, const Options& options) {
  write_backends(entry, options);
  write_count(entry, "threads", options.threads);
  write_count(entry, "in_flight", options.in_flight);
  write_count(entry, "in_flight_bytes", options.in_flight_bytes);
  if (options.precision) {
    entry.set("precision", Entry::of(precision_names()[static_cast<int>(*options.precision)]));
  }
  if (options.low_memory) {
    entry.set("low_memory", Entry::of("true"));
  }
}

}  // namespace stagewise
