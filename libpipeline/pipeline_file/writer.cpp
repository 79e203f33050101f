#include "graph/onnx/writer.hpp"

#include "graph/tensor/tensor.hpp"
#include "libpipeline/compose/recipe.hpp"
#include "libpipeline/io/npy.hpp"
#include "libpipeline/io/npz.hpp"
#include "libpipeline/io/whole_file.hpp"
#include "libpipeline/pipeline_file/options.hpp"
#include "libpipeline/pipeline_file/pipeline_file.hpp"
#include "libpipeline/pipeline_file/python_entry.hpp"

namespace stagewise {
namespace {

namespace fs = std::filesystem;

/// Turns blueprints into entries, and notes the files that they need. Nothing is written until all
/// of it is known to have a form.
class Writer {
 public:
  explicit Writer(const fs::path& path)
      : folder_(fs::weakly_canonical(fs::absolute(path).parent_path())), stem_(path.stem()) {}

  void add_pipeline(Entry& entry, const Blueprint& blueprint) {
    Entry inputs;
    for (const TensorInfo& input : blueprint.inputs) {
      inputs.set(input.name, port_entry(input));
    }
    Entry modules;
    for (const Blueprint::Part& part : blueprint.modules) {
      modules.set(part.name,
                  within("module", part.name, [&] { return module_entry(*part.recipe); }));
      modules.children.back().set_unless_empty("inputs", sources_of(part.name, blueprint));
    }
    Entry outputs;
    for (const Blueprint::Link& output : blueprint.outputs) {
      outputs.set(output.target, Entry::of(output.source));
    }
    entry.set_unless_empty("inputs", inputs);
    entry.set_unless_empty("modules", modules);
    entry.set("outputs", outputs);
    add_state(entry, blueprint);
    add_parameters(entry, blueprint);
  }

  void write_side_files() const {
    for (const auto& [name, contents] : files_) {
      io::write_whole(folder_ / name, contents);
    }
    for (const auto& [name, tensors] : archives_) {
      io::write_npz(folder_ / name, tensors);
    }
  }

 private:
  static Entry sources_of(const std::string& module, const Blueprint& blueprint) {
    Entry sources;
    for (const Blueprint::Link& link : blueprint.connections) {
      if (link.target.starts_with(module + '.')) {
        sources.set(link.target.substr(module.size() + 1), Entry::of(link.source));
      }
    }
    return sources;
  }

  Entry module_entry(const Recipe& recipe) {
    Entry entry;
    std::visit([&](const auto& kind) { add(entry, kind); }, recipe.kind);
    return entry;
  }

  static void add(Entry& /*entry*/, const Recipe::Code& /*code*/) {
    fail(
        "a function in the program's own code cannot be saved; offer it from a shared library, "
        "or in Python name it by its import path");
  }

  void add(Entry& entry, const Recipe::Model& model) {
    entry.set("model", model.graph ? side_file(encode_model(*model.graph), ".onnx")
                                   : path_entry(model.file));
    write_options(entry, model.options);
    if (!model.options.plan.empty()) {
      entry.set("plan", path_entry(model.options.plan));
    }
    Entry replaced;
    for (const auto& [node, recipe] : model.replaced) {
      replaced.set(node, module_entry(*recipe));
    }
    entry.set_unless_empty("replace", replaced);
  }

  void add(Entry& entry, const Recipe::Named& named) const {
    if (named.python) {
      write_python_function(entry, *named.python);
      if (!named.python->folder.empty()) {
        entry.set("folder", path_entry(named.python->folder));
      }
    } else {
      entry.set("use", Entry::of(named.name));
    }
    if (!named.library.empty()) {
      entry.set("library", path_entry(named.library));
    }
    Entry settings;
    for (const auto& [name, value] : named.settings) {
      settings.set(
          name, named.paths.contains(name) ? path_entry(named.paths.at(name)) : Entry::of(value));
    }
    entry.set_unless_empty("with", settings);
    if (named.options) {
      write_options(entry, *named.options);
    }
  }

  static void add(Entry& entry, const Recipe::Gather& gather) {
    Entry ports;
    for (const TensorInfo& port : gather.ports) {
      ports.set(port.name, port_entry(port));
    }
    entry.set("gather", ports);
  }

  void add(Entry& entry, const Blueprint& nested) {
    Entry pipeline;
    add_pipeline(pipeline, nested);
    entry.set("pipeline", pipeline);
  }

  void add_state(Entry& entry, const Blueprint& blueprint) {
    Entry states;
    for (const Blueprint::Loop& loop : blueprint.loops) {
      if (loop.initial.items() != nullptr) {
        fail("the state of {} is a sequence, which has no form in a file", quote(loop.target));
      }
      const io::NpyFile initial(loop.initial);
      Entry state;
      state.set("from", Entry::of(loop.source));
      state.set("to", Entry::of(loop.target));
      state.set(
          "initial",
          side_file(initial.header + std::string(io::as_text(initial.elements.bytes())), ".npy"));
      states.append(state);
    }
    entry.set_unless_empty("state", states);
  }

  void add_parameters(Entry& entry, const Blueprint& blueprint) {
    Entry groups;
    for (const Blueprint::Group& group : blueprint.groups) {
      Entry written;
      written.set("module", Entry::of(group.module));
      written.set_unless_empty("weights", list_entry(group.weights));
      groups.set(group.name, written);
    }
    Entry values;
    for (const Blueprint::Values& group : blueprint.values) {
      std::string summary;
      for (const auto& [name, tensor] : group.weights) {
        summary += fmt::format(
            "{} {} {}\n", quote(name), describe(tensor.type(), tensor.shape()),
            std::hash<std::string_view>()(io::as_text(io::NpyFile(tensor).elements.bytes())));
      }
      const std::string name = name_for(summary, ".npz");
      archives_[name] = group.weights;
      values.set(group.group, Entry::of(name));
    }
    entry.set_unless_empty("parameters", groups);
    entry.set_unless_empty("values", values);
  }

  /// The file itself may be a link that must stay one, as in Hugging Face's cache.
  Entry path_entry(const fs::path& file) const {
    const fs::path real = fs::weakly_canonical(file.parent_path()) / file.filename();
    return Entry::of(real.lexically_relative(folder_).string());
  }

  /// It follows from the contents, so that saving never changes a file that an earlier save names.
  std::string name_for(std::string_view contents, std::string_view ending) const {
    return fmt::format("{}.{:016x}{}", stem_, std::hash<std::string_view>()(contents), ending);
  }

  Entry side_file(std::string contents, std::string_view ending) {
    const std::string name = name_for(contents, ending);
    files_[name] = std::move(contents);
    return Entry::of(name);
  }

  fs::path folder_;
  std::string stem_;
  std::map<std::string, std::string> files_;
  std::map<std::string, Tensors> archives_;
};

}  // namespace

void write_pipeline_file(const fs::path& path, const PipelineFile& file) {
  Entry root;
  const auto describe_all = [&] {
    if (!is_pipeline_file(path)) {
      fail("the name of a pipeline file must end in .yaml or .yml");
    }
    Writer writer(path);
    root.set("stagewise", Entry::of(std::to_string(pipeline_file_version)));
    Entry options;
    write_options(options, file.options);
    root.set_unless_empty("options", options);
    writer.add_pipeline(root, file.blueprint);
    return writer;
  };
  with_context([&] { return fmt::format("cannot save {}: ", printable(path.string())); },
               describe_all)
      .write_side_files();
  io::write_whole(path, root.to_yaml());
}

}  // namespace stagewise
