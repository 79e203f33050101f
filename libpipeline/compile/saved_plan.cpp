#include "libpipeline/compile/saved_plan.hpp"

#include <xxhash.h>

#include <algorithm>

#include "graph/base/limits.hpp"
#include "graph/base/mapped_file.hpp"
#include "libpipeline/io/json.hpp"
#include "libpipeline/io/text_file.hpp"
#include "libpipeline/io/whole_file.hpp"

namespace stagewise {
namespace {

using io::Json;

constexpr std::string_view format_name = "stagewise plan";

const Json& field(const Json& object, const char* key, bool (Json::*is_right)() const noexcept,
                  std::string_view kind) {
  const auto found = object.find(key);
  if (found == object.end() || !((*found).*is_right)()) {
    fail("it is damaged: {} must be {}", quote(key), kind);
  }
  return *found;
}

std::string text_in(const Json& object, const char* key) {
  return field(object, key, &Json::is_string, "a text");
}

double amount_in(const Json& object, const char* key) {
  const double amount = field(object, key, &Json::is_number, "a number");
  if (amount < 0 || amount > 1e18) {
    fail("it is damaged: {} is {}", quote(key), amount);
  }
  return amount;
}

std::vector<std::string> texts_in(const Json& object, const char* key) {
  const Json& list = field(object, key, &Json::is_array, "a list");
  if (!std::ranges::all_of(list, &Json::is_string)) {
    fail("it is damaged: {} must be a list of texts", quote(key));
  }
  return list;
}

Json parse(const std::filesystem::path& file) {
  const MappedFile mapped(file);
  if (std::ssize(mapped.bytes()) > limits::plan_file_bytes) {
    fail("a plan may have at most {} MiB", limits::plan_file_bytes >> 20);
  }
  const auto refuse_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > 16) {
      fail("it is nested too deeply to be a plan");
    }
    return true;
  };
  const std::string text = io::decode_text(mapped.bytes(), file);
  Json json;
  try {
    json = Json::parse(text, refuse_depth);
  } catch (const Json::parse_error& error) {
    const std::string_view read = std::string_view(text).substr(0, error.byte - 1);
    fail("it is not a plan, or not all of one: line {} is not valid JSON",
         1 + std::ranges::count(read, '\n'));
  } catch (const Json::out_of_range&) {
    fail("it is damaged: a number is too large");
  }
  if (!json.contains("format") || json["format"] != format_name) {
    fail("it is not a plan; `stagewise plan MODEL -o FILE` saves one");
  }
  if (amount_in(json, "version") > plan_version) {
    fail("this release reads format version {}, and the file is newer", plan_version);
  }
  return json;
}

SavedPlan from_json(const Json& json) {
  const Json& model = field(json, "model", &Json::is_object, "an object");
  SavedPlan plan;
  plan.model_name = text_in(model, "name");
  plan.model_hash = text_in(model, "xxh3");
  plan.inputs = texts_in(json, "inputs");
  plan.outputs = texts_in(json, "outputs");
  for (const Json& entry : field(json, "stages", &Json::is_array, "a list")) {
    SavedPlan::Stage& stage = plan.stages.emplace_back();
    stage.backend = text_in(entry, "backend");
    stage.tensors = texts_in(entry, "tensors");
    stage.seconds = amount_in(entry, "time_ms") / 1e3;
    stage.hosts = texts_in(entry, "hosts");
    stage.memory_bytes = static_cast<std::int64_t>(amount_in(entry, "memory_bytes"));
  }
  if (plan.stages.empty()) {
    fail("it is damaged: it has no stages");
  }
  if (json.contains("prediction")) {
    const Json& entry = json["prediction"];
    Prediction& prediction = plan.prediction.emplace();
    prediction.throughput = amount_in(entry, "throughput");
    prediction.latency = amount_in(entry, "latency_ms") / 1e3;
    prediction.notes = texts_in(entry, "notes");
  }
  return plan;
}

}  // namespace

Cutting SavedPlan::cutting() const {
  Cutting result{inputs, outputs};
  result.cuts.assigned.assign(stages.begin(), stages.end());
  // Break operations divide a planned stage, on the same hosts.
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    const std::vector<std::string>& hosts = stages[stage].hosts;
    result.cuts.spread += stage == 0 || hosts.empty() || hosts != stages[stage - 1].hosts ? 1 : 0;
  }
  return result;
}

std::string hash_of_model(const std::filesystem::path& model) {
  const MappedFile file = with_context(naming(model), [&] { return MappedFile(model); });
  const XXH128_hash_t hash = XXH3_128bits(file.bytes().data(), file.bytes().size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

SavedPlan read_plan(const std::filesystem::path& file, const std::filesystem::path& model) {
  SavedPlan plan = with_context(naming(file), [&] { return from_json(parse(file)); });
  if (plan.model_hash != hash_of_model(model)) {
    fail("{}: the plan is for another model: {} differs from the {} that was planned",
         printable(file.string()), printable(model.string()), quote(plan.model_name));
  }
  return plan;
}

void write_plan(const std::filesystem::path& file, const SavedPlan& plan) {
  Json json{{"format", format_name},
            {"version", plan_version},
            {"model", {{"name", plan.model_name}, {"xxh3", plan.model_hash}}},
            {"inputs", plan.inputs},
            {"outputs", plan.outputs}};
  if (plan.prediction) {
    json["prediction"] = {{"throughput", plan.prediction->throughput},
                          {"latency_ms", 1e3 * plan.prediction->latency},
                          {"notes", plan.prediction->notes}};
  }
  for (const SavedPlan::Stage& stage : plan.stages) {
    json["stages"].push_back({{"backend", stage.backend},
                              {"time_ms", 1e3 * stage.seconds},
                              {"hosts", stage.hosts},
                              {"memory_bytes", stage.memory_bytes},
                              {"tensors", stage.tensors}});
  }
  io::write_whole(file, io::to_text(json, 1) + '\n');
}

}  // namespace stagewise
