#include <fmt/ranges.h>

#include <algorithm>

#include "graph/base/at_exit.hpp"
#include "graph/base/limits.hpp"
#include "graph/base/mapped_file.hpp"
#include "graph/base/text.hpp"
#include "graph/tensor/strided.hpp"
#include "graph/tensor/tensor.hpp"
#include "libpipeline/io/input_file.hpp"
#include "libpipeline/io/npy.hpp"
#include "libpipeline/io/npz.hpp"
#include "libpipeline/pipeline_file/environment.hpp"
#include "libpipeline/pipeline_file/options.hpp"
#include "libpipeline/pipeline_file/pipeline_file.hpp"
#include "libpipeline/pipeline_file/python_entry.hpp"

namespace stagewise {
namespace {

namespace fs = std::filesystem;

template <typename Decode>
auto read_arrays(const Entry& entry, const Decode& decode) {
  const fs::path path = entry.path();
  return entry.blame(
      [&] { return with_context(naming(path), [&] { return decode(MappedFile(path).bytes()); }); });
}

/// Tensors have no form as a setting.
Settings settings_of(const Node& node) {
  Settings settings;
  for (const auto& attribute : node.attributes) {
    const auto add = [&]<typename Kind>(const Kind& value) {
      if constexpr (std::is_arithmetic_v<Kind> || std::is_same_v<Kind, std::string>) {
        settings[attribute.first] = fmt::format("{}", value);
      } else if constexpr (!std::is_same_v<Kind, Tensor>) {
        settings[attribute.first] = fmt::format("{}", fmt::join(value, ","));
      }
    };
    std::visit(add, attribute.second);
  }
  return settings;
}

/// A built-in module, one of a library, or a Python function.
Module read_named(const Entry& entry, const Settings& inherited = {}) {
  const bool is_python = entry.find("python") != nullptr;
  using Keys = std::vector<std::string>;
  Keys keys =
      is_python ? Keys{"python", "takes", "gives", "fan_out", "folder"} : Keys{"use", "library"};
  keys.insert(keys.end(), {"with", "inputs", "concurrency", "in_order", "runs_on", "cores", "batch",
                           "workers"});
  entry.allow(keys);
  const Entry& name = entry.at(keys.front());
  const Entry* const library = entry.find("library");
  ModuleAccess::Lookup lookup{library != nullptr ? "." / library->path() : fs::path(),
                              name.text(),
                              {},
                              entry.folder(),
                              inherited};
  if (is_python) {
    lookup.python = read_python_function(entry);
  }
  for (const Entry& setting : entry["with"].map()) {
    lookup.settings[setting.key] =
        setting.kind == Entry::Kind::List ? joined(setting.texts(), ",") : setting.text();
  }
  // A fault in a setting is shown at that setting's own line.
  const Module module = [&] {
    try {
      return ModuleAccess::make(lookup);
    } catch (const Error& error) {
      const std::string_view message = error.what();
      const auto& settings = entry["with"].map();
      const auto named = std::ranges::find_if(settings, [&](const Entry& setting) {
        return message.find("setting " + quote(setting.key)) != std::string::npos;
      });
      fail("{}{}", (named != settings.end() ? *named : name).origin(), message);
    }
  }();
  const FunctionOptions* const own = ModuleAccess::definition(module).function_options();
  const auto options = read_function_options(entry, own != nullptr ? *own : FunctionOptions());
  return options ? entry.blame([&] { return module.with(*options); }) : module;
}

Module read_model_module(const Entry& entry) {
  entry.allow({"model", "inputs", "stages", "cuts", "plan", "from", "to", "concurrency", "cores",
               "batch", "replace", "workers", "backends", "place"});
  ModelOptions options = read_model_options(entry);
  for (const Entry& target : entry["replace"].map()) {
    if (const Entry* const inputs = target.find("inputs")) {
      inputs->refuse("a replacement reads what its node reads");
    }
    options.replace[target.key] = [&target](const Node& node) {
      return read_named(target, settings_of(node));
    };
  }
  const fs::path file = entry.at("model").path();
  return entry.at("model").blame([&] { return Module::model(file, options); });
}

Module read_gather(const Entry& entry) {
  entry.allow({"gather", "inputs"});
  const auto ports =
      mapped(entry.at("gather").map(), [&](const Entry& port) { return read_port(port); });
  return entry.blame([&] { return Module::gather(ports); });
}

/// The port that "module.port" names; one without a type if there is none, which is reported later.
TensorInfo find_port(const Blueprint& blueprint, const std::string& text) {
  const std::size_t dot = std::min(text.find('.'), text.size());
  const auto part =
      std::ranges::find(blueprint.modules, text.substr(0, dot), &Blueprint::Part::name);
  const TensorInfo* const port =
      part != blueprint.modules.end() && dot < text.size()
          ? part->definition->signature().find_input(text.substr(dot + 1))
          : nullptr;
  return port != nullptr ? *port : TensorInfo{text, ElementType::Float32, Shape()};
}

Blueprint::Loop read_state(const Entry& entry, const Blueprint& blueprint) {
  entry.allow({"from", "to", "initial", "shape"});
  Blueprint::Loop loop{{entry.at("from").text(), entry.at("to").text(), entry.origin()}};
  const TensorInfo port = find_port(blueprint, loop.target);
  const Entry* const initial = entry.find("initial");
  const Entry* const shape = entry.find("shape");
  if (initial != nullptr && lower_case(initial->text()).ends_with(".npy")) {
    if (shape != nullptr) {
      shape->refuse("the initial state's file gives the shape");
    }
    loop.initial = read_arrays(*initial, [&](io::Bytes bytes) {
      return io::convert_within_kind(io::decode_npy(bytes), port.type);
    });
    return loop;
  }
  const std::optional<Shape> sizes = shape != nullptr ? read_shape(*shape) : port.shape;
  if (!sizes || !is_fixed(*sizes)) {
    entry.refuse(fmt::format("port {} is {}, so the state needs a fixed \"shape\"",
                             quote(loop.target), describe(port.type, port.shape)));
  }
  const Tensor number = Tensor::of<double>({}, {initial != nullptr ? initial->number() : 0});
  const Tensor element = converted(number, port.type);
  if (kind_of(port.type) != NumberKind::Floating &&
      to_vector<double>(element) != to_vector<double>(number)) {
    initial->refuse(fmt::format("it does not fit in {}", name_of(port.type)));
  }
  loop.initial = entry.blame([&] { return allocate_tensor(port.type, *sizes); });
  gather_strided(element, 0, Strides(sizes->size()), loop.initial);
  return loop;
}

void read_globals(const Entry& entry, Blueprint& blueprint) {
  const Entry& inputs = entry["inputs"];
  const bool are_names = inputs.kind != Entry::Kind::Map;
  for (const Entry& input : are_names ? inputs.list() : inputs.map()) {
    blueprint.inputs.push_back(
        {are_names ? TensorInfo{input.text()} : read_port(input), input.origin()});
  }
  for (const Entry& output : entry["outputs"].map()) {
    blueprint.outputs.push_back({output.text(), output.key, output.origin()});
  }
  for (const Entry& state : entry["state"].list()) {
    blueprint.loops.push_back(read_state(state, blueprint));
  }
  for (const Entry& group : entry["parameters"].map()) {
    group.allow({"module", "weights"});
    blueprint.groups.push_back(
        {group.key, group.at("module").text(), group["weights"].texts(), group.origin()});
  }
  for (const Entry& values : entry["values"].map()) {
    blueprint.values.push_back({values.key, read_arrays(values, io::decode_npz), values.origin()});
  }
}

/// Reads one file and those that it includes.
class Reader {
 public:
  PipelineFile read_file(const fs::path& path) {
    const Entry root = with_environment(Entry::read(path, entries_left_));
    const Entry* const version = root.kind == Entry::Kind::Map ? root.find("stagewise") : nullptr;
    if (version == nullptr) {
      root.refuse(fmt::format("a pipeline file starts with its format version, \"stagewise: {}\"",
                              pipeline_file_version));
    }
    version->check_version(pipeline_file_version);
    const Options options = read_pipeline_options(root["options"]);
    open_files_.push_back(path);
    const AtExit done([this] { open_files_.pop_back(); });
    return {read_pipeline(root, {"stagewise", "environment", "options"}), options};
  }

 private:
  Blueprint read_pipeline(const Entry& entry, std::vector<std::string> keys) {
    keys.insert(keys.end(), {"inputs", "modules", "outputs", "state", "parameters", "values"});
    entry.allow(keys);
    Blueprint blueprint{.origin = entry.origin()};
    std::string mistakes;
    for (const Entry& module : entry["modules"].map()) {
      try {
        blueprint.modules.push_back(ModuleAccess::part(module.key, read_module(module)));
        blueprint.modules.back().origin = module.origin();
        for (const Entry& port : module["inputs"].map()) {
          blueprint.connections.push_back(
              {port.text(), module.key + '.' + port.key, port.origin()});
        }
      } catch (const Error& error) {
        mistakes += (mistakes.empty() ? "" : "\n") + std::string(error.what());
        if (entries_left_ < 0) {
          break;
        }
      }
    }
    if (!mistakes.empty()) {
      throw Error(mistakes);
    }
    read_globals(entry, blueprint);
    return blueprint;
  }

  Module read_module(const Entry& entry) {
    if (entry.find("model") != nullptr) {
      return read_model_module(entry);
    }
    if (entry.find("use") != nullptr || entry.find("python") != nullptr) {
      return read_named(entry);
    }
    if (entry.find("gather") != nullptr) {
      return read_gather(entry);
    }
    if (entry.find("pipeline") == nullptr) {
      entry.refuse(R"(a module needs one of "model", "use", "python", "gather" and "pipeline")");
    }
    entry.allow({"pipeline", "inputs"});
    const Entry& nested = entry.at("pipeline");
    return ModuleAccess::make(nested.kind == Entry::Kind::Map ? read_pipeline(nested, {})
                                                              : include(nested));
  }

  Blueprint include(const Entry& entry) {
    const fs::path path = entry.path();
    std::error_code error;
    if (std::ranges::any_of(open_files_,
                            [&](auto& open) { return equivalent(open, path, error); })) {
      entry.refuse(fmt::format("{} includes itself", printable(path.string())));
    }
    if (std::ssize(open_files_) >= limits::pipeline_depth) {
      entry.refuse(fmt::format("files include files more than {} deep", limits::pipeline_depth));
    }
    if (!fs::exists(path, error)) {
      entry.refuse(fmt::format("there is no file {}", printable(path.string())));
    }
    return read_file(path).blueprint;
  }

  int entries_left_ = limits::pipeline_file_entries;
  std::vector<fs::path> open_files_;
};

}  // namespace

bool is_pipeline_file(const fs::path& path) {
  const std::string ending = lower_case(path.extension().string());
  return ending == ".yaml" || ending == ".yml";
}

PipelineFile read_pipeline_file(const fs::path& path) {
  return Reader().read_file(path);
}

}  // namespace stagewise
