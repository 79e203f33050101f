// Modules that are asked for by name: the built-in ones, and those of shared libraries.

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

}  // namespace

Module ModuleAccess::make(const Lookup& lookup) {
  const bool is_builtin = lookup.library.empty();
  Recipe::Named recipe{is_builtin ? fs::path() : fs::absolute(lookup.library), lookup.name,
                       lookup.settings};
  const ModuleFactories factories =
      is_builtin ? builtin::all_factories() : load_factories(recipe.library);
  if (!factories.contains(lookup.name)) {
    fail("there is no module {}; {} {}", quote(lookup.name),
         is_builtin ? "the built-in ones are" : "the library has", quote_keys(factories));
  }

  SettingsReader reader;
  reader.given_ = lookup.settings;
  reader.inherited_ = lookup.inherited;
  reader.folder_ = lookup.folder;
  reader.refuses_paths_ = lookup.is_from_peer;
  const Module module = with_context([&] { return printable(lookup.name) + ": "; },
                                     [&] { return factories.at(lookup.name)(reader); });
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
  const FunctionName name{recipe.library, lookup.name, lookup.settings, lookup.inherited};
  return make(gets_name ? made.named(name) : module.definition_, {std::move(recipe)});
}

std::vector<std::string> modules_of_library(const fs::path& library) {
  return mapped(load_factories(library), [](const auto& entry) { return entry.first; });
}

}  // namespace stagewise
