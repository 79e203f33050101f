#include "libpipeline/compose/scopes.hpp"

#include <algorithm>

#include "graph/base/error.hpp"

namespace stagewise {
namespace {

/// The fan-outs that something is inside, outermost first.
using Scope = std::vector<ModuleIndex>;

struct Scopes {
  explicit Scopes(const Netlist& netlist)
      : reads(netlist.modules.size()), gives(netlist.modules.size()) {
    for (const ModuleIndex module : order_modules(netlist)) {
      place(netlist, module);
    }
    const auto require_gathered = [&](const std::string& what, const Source& source) {
      if (const Scope scope = of(source); !scope.empty()) {
        mistakes.push_back(fmt::format("{}{} has a value for each item of {}, and needs a gather",
                                       netlist.modules[source.module].origin, what,
                                       quote(netlist.modules[scope.back()].name)));
      }
    };
    for (const auto& [name, source] : netlist.outputs) {
      require_gathered("global output " + quote(name), source);
    }
    for (const Netlist::Loop& loop : netlist.loops) {
      require_gathered("the " + printable(loop.port.name), loop.source);
    }
  }

  Scope of(const Source& source) const { return source.module ? gives[source.module] : Scope(); }

  void place(const Netlist& netlist, ModuleIndex index) {
    const Netlist::Instance& module = netlist.modules[index];
    Scope& scope = reads[index];
    for (const auto& [port, source] : module.sources) {
      const Scope other = of(source);
      const auto [mine, theirs] =
          std::mismatch(scope.begin(), scope.end(), other.begin(), other.end());
      if (mine == scope.end()) {
        scope = other;
      } else if (theirs != other.end()) {
        mistakes.push_back(fmt::format(
            "{}module {} reads the items of both {} and {}", module.origin, quote(module.name),
            quote(netlist.modules[*mine].name), quote(netlist.modules[*theirs].name)));
      }
    }
    if (!scope.empty() && module.definition->keeps_order()) {
      mistakes.push_back(fmt::format(
          "{}module {} asks to see each stream in order, but runs for each item of {}; put it "
          "before the fan-out or after the gather",
          module.origin, quote(module.name), quote(netlist.modules[scope.back()].name)));
    }
    gives[index] = scope;
    if (module.definition->role() == Role::FanOut) {
      gives[index].push_back(index);
    } else if (module.definition->role() == Role::Gather) {
      if (scope.empty()) {
        mistakes.push_back(
            fmt::format("{}gather {} follows no fan-out", module.origin, quote(module.name)));
      } else {
        gives[index].pop_back();
      }
    }
  }

  Table<ModuleIndex, Scope> reads;
  Table<ModuleIndex, Scope> gives;
  std::vector<std::string> mistakes;
};

}  // namespace

std::vector<std::string> scope_mistakes(const Netlist& netlist) {
  return Scopes(netlist).mistakes;
}

Netlist connect_scopes(Netlist flat) {
  const Scopes scopes(flat);
  require_no_mistakes(scopes.mistakes);
  const Table<ModuleIndex, Netlist::Instance> written = flat.modules;
  for (const ModuleIndex index : written.indices()) {
    const Scope& scope = scopes.reads[index];
    for (const auto& [port, origin] : written[index].sources) {
      Source source = origin;
      const std::string carried = std::string(count_name) +
                                  (origin.module ? written[origin.module].name + '.' : "") +
                                  origin.port;
      for (std::size_t depth = scopes.of(origin).size(); depth < scope.size(); ++depth) {
        flat.modules[scope[depth]].sources[carried] = source;
        source = {scope[depth], carried};
      }
      flat.modules[index].sources[port] = source;
    }
    if (written[index].definition->role() == Role::Gather) {
      flat.modules[index].sources[std::string(count_name)] = {scope.back(),
                                                              std::string(count_name)};
    }
  }
  return flatten(flat);  // The new edges may change the order.
}

}  // namespace stagewise
