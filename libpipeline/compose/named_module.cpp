// Modules that are asked for by name: the built-in ones, those of shared libraries, and Python
// functions.

#include <dlfcn.h>

#include "graph/base/error.hpp"
#include "libpipeline/builtin/builtin.hpp"
#include "libpipeline/compose/recipe.hpp"

namespace stagewise {
namespace {

namespace fs = std::filesystem;

/// The library is never unloaded, since a result may hold a deleter of its own.
ModuleFactories load_factories(const fs::path& library) {
  void* const handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    fail("cannot load the library {}", printable(dlerror()));
  }
  const auto add_modules =
      reinterpret_cast<decltype(&stagewise_modules_v1)>(dlsym(handle, "stagewise_modules_v1"));
  if (add_modules == nullptr) {
    fail("the library {} does not define stagewise_modules_v1", printable(library.string()));
  }
  ModuleFactories factories;
  add_modules(factories);
  return factories;
}

ModuleFactories::mapped_type factory_for(const ModuleAccess::Lookup& lookup,
                                         const fs::path& library) {
  if (lookup.python) {
    return [&lookup](SettingsReader& reader) {
      Settings all = lookup.settings;
      all.insert(lookup.inherited.begin(), lookup.inherited.end());
      return interpreter().make(*lookup.python, reader,
                                mapped(all, [](const auto& entry) { return entry.first; }));
    };
  }
  const ModuleFactories factories =
      library.empty() ? builtin::all_factories() : load_factories(library);
  if (!factories.contains(lookup.name)) {
    fail("there is no module {}; {} {}", quote(lookup.name),
         library.empty() ? "the built-in ones are" : "the library has", quote_keys(factories));
  }
  return factories.at(lookup.name);
}

}  // namespace

Module ModuleAccess::make(const Lookup& lookup) {
  Recipe::Named recipe{
      .library = lookup.library.empty() ? fs::path() : fs::absolute(lookup.library),
      .name = lookup.name,
      .settings = lookup.settings,
      .python = lookup.python};
  const auto factory = factory_for(lookup, recipe.library);

  SettingsReader reader;
  reader.given_ = lookup.settings;
  reader.inherited_ = lookup.inherited;
  reader.folder_ = lookup.folder;
  reader.refuses_paths_ = lookup.is_from_peer;
  const Module module =
      with_context([&] { return printable(lookup.name) + ": "; }, [&] { return factory(reader); });
  for (const auto& [name, value] : lookup.settings) {
    if (!reader.asked_.contains(name)) {
      fail("{} has no setting {}; it has {}", printable(lookup.name), quote(name),
           quote_all(reader.asked_));
    }
    if (reader.paths_.contains(name)) {
      recipe.paths[name] = fs::absolute(lookup.folder / value);
    }
  }
  const Definition& made = *module.definition_;
  const bool gets_name =
      made.function_options() != nullptr && !made.name() && reader.paths_.empty();
  const FunctionName name{
      recipe.library, lookup.name, lookup.settings,
      lookup.python ? with_marks(lookup.inherited, *lookup.python) : lookup.inherited};
  return make(gets_name ? made.named(name) : module.definition_, {std::move(recipe)});
}

std::vector<std::string> modules_of_library(const fs::path& library) {
  return mapped(load_factories(library), [](const auto& entry) { return entry.first; });
}

}  // namespace stagewise
