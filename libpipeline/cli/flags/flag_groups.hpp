#pragma once

// The flags that several commands share.

#include <CLI/CLI.hpp>

#include "libpipeline/cli/flags/command.hpp"

namespace stagewise::cli {

void add_threads(CLI::App& app, Options& options);
CLI::Option* add_keys(CLI::App& app, Options& options);
void add_backends(CLI::App& app, Options& options, const std::string& help);

/// Cuts, bounds, backends and workers, with the three above.
void add_pipeline_options(CLI::App& app, Options& options);

/// Input files, and how images become tensors.
void add_input_options(CLI::App& app, Command& command);
void add_shape_option(CLI::App& app, Command& command);
void add_report_option(CLI::App& app, Command& command);

void add_language_options(CLI::App& app, LanguageOptions& language);
/// It needs `--json` to be there.
void add_sampling_options(CLI::App& app, GenerateOptions& sampling);
void add_token_counts(CLI::App& app, TextFlags& flags);

/// Draining, the log, and who may use the HTTP port: for `worker` and `serve`.
void add_daemon_options(CLI::App& app, Command& command);
void add_serve_command(CLI::App& app, Command& command);

}  // namespace stagewise::cli
