#pragma once

#include <stagewise/module_options.hpp>
#include <stagewise/pipeline.hpp>

#include "libpipeline/pipeline_file/entry.hpp"

/// Ports and options in a pipeline file. Each `write` adds to a map what differs from the defaults.
namespace stagewise {

/// Its name is the entry's key.
TensorInfo read_port(const Entry& entry);
Entry port_entry(const TensorInfo& port);
ElementType read_type(const Entry& entry);
Shape read_shape(const Entry& entry);

/// From the keys of a module's own map, on top of `options`. Nothing if it has none of them.
std::optional<FunctionOptions> read_function_options(const Entry& module, FunctionOptions options);
/// All of them, since they stand in place of the module's own.
void write_options(Entry& module, const FunctionOptions& options);

/// Without its replacements.
ModelOptions read_model_options(const Entry& module);
void write_options(Entry& module, const ModelOptions& options);

Options read_pipeline_options(const Entry& entry);
/// Without the workers and the keys, so that a saved file runs wherever it is loaded.
void write_options(Entry& entry, const Options& options);

template <typename Values>
Entry list_entry(const Values& values) {
  Entry list{.kind = Entry::Kind::List};
  for (const auto& value : values) {
    list.append(Entry::of(fmt::format("{}", value)));
  }
  return list;
}

}  // namespace stagewise
