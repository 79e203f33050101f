#include "libpipeline/compose/blueprint.hpp"

#include <algorithm>
#include <set>

#include "graph/base/error.hpp"
#include "graph/tensor/shape.hpp"
#include "libpipeline/compose/scopes.hpp"
#include "libpipeline/io/input_file.hpp"

namespace stagewise {
namespace {

/// Narrows `known` to what `wanted` allows too. False if no tensor is both.
bool narrow(TensorInfo& known, const TensorInfo& wanted) {
  if ((known.type != ElementType::Undefined &&
       (known.type != wanted.type || known.is_sequence != wanted.is_sequence)) ||
      (known.shape && wanted.shape && !compatible(*known.shape, *wanted.shape))) {
    return false;
  }
  known.type = wanted.type;
  known.is_sequence = wanted.is_sequence;
  if (known.shape && wanted.shape) {
    std::ranges::transform(*known.shape, *wanted.shape, known.shape->begin(), std::ranges::max);
  } else if (wanted.shape) {
    known.shape = wanted.shape;
  }
  return true;
}

/// Goes on after each mistake, and takes care that one mistake is not reported as several.
class Resolver {
 public:
  explicit Resolver(const Blueprint& blueprint) : blueprint_(blueprint) {
    for_each(blueprint.modules, &Resolver::add_module);
    for_each(blueprint.inputs, &Resolver::add_input);
    for_each(blueprint.connections, &Resolver::connect);
    for_each(blueprint.outputs, &Resolver::add_output);
    for_each(blueprint.loops, &Resolver::add_loop);
    for_each(blueprint.groups, &Resolver::add_group);
    for_each(blueprint.values, &Resolver::add_values);
    for_each(blueprint.inputs, &Resolver::check_typed);
    for (const Netlist::Instance& module : netlist_.modules) {
      report_loose_ends(module);
    }
    report_cycle();
    if (mistakes_.empty()) {
      mistakes_ = scope_mistakes(netlist_);  // Loose ends would only add false ones.
    }
    if (blueprint.outputs.empty()) {
      mistakes_.push_back(blueprint.origin + "there is no global output");
    }
  }

  Netlist finish() && {
    require_no_mistakes(mistakes_);
    return std::move(netlist_);
  }

 private:
  void attempt(const std::string& origin, const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (std::ranges::count(mistakes_, origin + error.what()) == 0) {
        mistakes_.push_back(origin + error.what());
      }
    }
  }

  template <typename Entry>
  void for_each(const std::vector<Entry>& entries, void (Resolver::*step)(const Entry&)) {
    for (const Entry& entry : entries) {
      attempt(entry.origin, [&] { (this->*step)(entry); });
    }
  }

  void add_module(const Blueprint::Part& module) {
    if (module.name.empty() || module.name.find('.') != std::string::npos) {
      fail("a module's name must have no dot and not be empty, unlike {}", quote(module.name));
    }
    if (by_name_.contains(module.name)) {
      fail("two modules are called {}", quote(module.name));
    }
    by_name_[module.name] =
        netlist_.modules.add({module.name, module.definition, {}, module.origin});
  }

  void add_input(const Blueprint::Input& input) {
    if (!input_places_.emplace(input.name, netlist_.signature.inputs.size()).second) {
      fail("two global inputs are called {}", quote(input.name));
    }
    netlist_.signature.inputs.push_back(input);
  }

  ModuleIndex find_module(const std::string& name, const std::string& used_in) const {
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) {
      fail("{} names no module; the modules are {}", used_in, quote_keys(by_name_));
    }
    return found->second;
  }

  /// "module.port" as the two.
  Source split(const std::string& text) const {
    const std::size_t dot = text.find('.');
    if (dot == std::string::npos) {
      fail("{} is not \"module.port\"; the global inputs are {}", quote(text),
           quote_names(netlist_.signature.inputs));
    }
    return {find_module(text.substr(0, dot), quote(text)), text.substr(dot + 1)};
  }

  const Signature& ports_of(ModuleIndex module) const {
    return netlist_.modules[module].definition->signature();
  }

  Source find_source(const std::string& text) {
    if (input_places_.contains(text)) {
      return {.port = text};
    }
    Source source = split(text);
    read_.insert(netlist_.modules[source.module].name);
    if (find_named(ports_of(source.module).outputs, source.port) == nullptr) {
      fail("there is no output port {}; that module has {}", quote(text),
           quote_names(ports_of(source.module).outputs));
    }
    return source;
  }

  TensorInfo info_of(const Source& source) const {
    return source.module ? *find_named(ports_of(source.module).outputs, source.port)
                         : netlist_.signature.inputs[input_places_.at(source.port)];
  }

  /// A source, or the one behind a global output. A mistake is noted, so that the other end of the
  /// link is still checked.
  std::optional<Source> try_source(const Blueprint::Link& link) {
    const std::string& text = link.source;
    const auto output = std::ranges::find(blueprint_.outputs, text, &Blueprint::Link::target);
    const bool is_output = output != blueprint_.outputs.end() && !input_places_.contains(text);
    feeding_.insert(text);
    std::optional<Source> source;
    attempt(link.origin, [&] { source = find_source(is_output ? output->source : text); });
    return source;
  }

  /// Marks the link's input port as fed, and returns what it takes.
  const TensorInfo& claim_port(const Blueprint::Link& link) {
    const auto [module, port] = split(link.target);
    const TensorInfo* const wanted = ports_of(module).find_input(port);
    if (wanted == nullptr) {
      fail("there is no input port {}; that module has {}", quote(link.target),
           quote_names(ports_of(module).inputs));
    }
    if (const auto [first, is_new] = fed_by_.emplace(link.target, link.source); !is_new) {
      fail("port {} has two sources: {} and {}", quote(link.target), quote(first->second),
           quote(link.source));
    }
    return *wanted;
  }

  void feed(const Blueprint::Link& link, const Source& source) {
    const auto [module, port] = split(link.target);
    netlist_.modules[module].sources[port] = source;
  }

  /// What the source gives that the port takes.
  TensorInfo agree(const Blueprint::Link& link, const Source& source,
                   const TensorInfo& wanted) const {
    TensorInfo given = info_of(source);
    if (!narrow(given, wanted)) {
      fail("{} is {}, but port {} takes {}", quote(link.source), describe(given),
           quote(link.target), describe(wanted));
    }
    return given;
  }

  void connect(const Blueprint::Link& link) {
    const std::optional<Source> source = try_source(link);
    const TensorInfo& wanted = claim_port(link);
    if (source) {
      feed(link, *source);
      const TensorInfo given = agree(link, *source, wanted);
      if (!source->module) {
        netlist_.signature.inputs[input_places_.at(source->port)] = given;
      }
    }
  }

  void add_loop(const Blueprint::Loop& loop) {
    const std::optional<Source> source = try_source(loop);
    TensorInfo port = claim_port(loop);
    port.name = "state of " + loop.target;
    require_fit(loop.initial, port, "the initial");
    if (input_places_.contains(port.name) || netlist_.outputs.contains(port.name)) {
      fail("the name {} is needed for that state", quote(port.name));
    }
    if (source) {
      agree(loop, *source, port);
      feed(loop, {.port = port.name});
      netlist_.loops.push_back({port, *source, loop.initial});
    }
  }

  void add_output(const Blueprint::Link& link) {
    const Source source = find_source(link.source);
    if (!netlist_.outputs.emplace(link.target, source).second) {
      fail("two global outputs are called {}", quote(link.target));
    }
    netlist_.signature.outputs.emplace_back(info_of(source)).name = link.target;
  }

  void add_group(const Blueprint::Group& group) {
    const std::string label = "parameter group " + quote(group.name);
    const ModuleIndex module = find_module(group.module, label);
    const Netlist::Instance& instance = netlist_.modules[module];
    std::vector<TensorInfo> weights = instance.definition->weights();
    // One that is connected as an input is no constant any more.
    std::erase_if(weights, [&](const TensorInfo& weight) {
      return instance.sources.contains(weight.name) ||
             (!group.weights.empty() && std::ranges::count(group.weights, weight.name) == 0);
    });
    for (const std::string& name : group.weights) {
      if (find_named(weights, name) == nullptr) {
        fail("{}: module {} has no weight {}", label, quote(group.module), quote(name));
      }
    }
    if (weights.empty()) {
      fail("{}: module {} has no weights of its own", label, quote(group.module));
    }
    if (!netlist_.groups.emplace(group.name, Netlist::Group{module, weights}).second) {
      fail("two parameter groups are called {}", quote(group.name));
    }
  }

  void add_values(const Blueprint::Values& values) {
    const auto all = groups_of(netlist_);
    if (!all.contains(values.group)) {
      fail("there is no parameter group {}; the groups are {}", quote(values.group),
           quote_keys(all));
    }
    const std::vector<TensorInfo>& known = all.at(values.group).weights;
    Tensors& weights = netlist_.values[values.group];
    for (const auto& [name, tensor] : values.weights) {
      const TensorInfo* const wanted = find_named(known, name);
      weights[name] = wanted != nullptr ? io::convert_within_kind(tensor, wanted->type) : tensor;
    }
    check_weights(weights, known);
  }

  /// At the place of the first module on it.
  void report_cycle() {
    try {
      order_modules(netlist_);
    } catch (const Error& error) {
      const std::string message = error.what();
      const auto first = std::ranges::find_if(netlist_.modules, [&](const auto& module) {
        return message.find(quote(module.name)) != std::string::npos;
      });
      mistakes_.push_back(first->origin + message);
    }
  }

  void check_typed(const Blueprint::Input& input) {
    if (input.type == ElementType::Undefined && !feeding_.contains(input.name)) {
      fail("global input {} feeds no port, so it must state its type", quote(input.name));
    }
  }

  void report_loose_ends(const Netlist::Instance& module) {
    for (const TensorInfo& input : module.definition->signature().inputs) {
      if (const std::string port = module.name + '.' + input.name; !fed_by_.contains(port)) {
        mistakes_.push_back(fmt::format("{}port {} is not connected", module.origin, quote(port)));
      }
    }
    if (!read_.contains(module.name)) {
      mistakes_.push_back(
          fmt::format("{}nothing reads module {}", module.origin, quote(module.name)));
    }
  }

  const Blueprint& blueprint_;
  Netlist netlist_;
  std::vector<std::string> mistakes_;
  std::map<std::string, ModuleIndex> by_name_;
  std::map<std::string, std::size_t> input_places_;
  /// These three go by what was written, whether or not the other end was found.
  std::map<std::string, std::string> fed_by_;
  std::set<std::string> feeding_;
  std::set<std::string> read_;
};

}  // namespace

Netlist resolve(const Blueprint& blueprint) {
  return Resolver(blueprint).finish();
}

Blueprint Blueprint::outline() const {
  Blueprint copy = *this;
  for (Part& part : copy.modules) {
    part.definition.reset();
  }
  return copy;
}

Blueprint blueprint_around(const Blueprint::Part& part, const Signature& ports) {
  Blueprint blueprint{.modules = {part}};
  for (const TensorInfo& input : ports.inputs) {
    blueprint.inputs.push_back({{.name = input.name, .is_optional = input.is_optional}});
    blueprint.connections.push_back({input.name, part.name + '.' + input.name});
  }
  for (const TensorInfo& output : ports.outputs) {
    blueprint.outputs.push_back({part.name + '.' + output.name, output.name});
  }
  return blueprint;
}

}  // namespace stagewise
