#pragma once

#include "libpipeline/compose/blueprint.hpp"

/// Pipelines in YAML, as docs/pipeline-files.md describes them.
namespace stagewise {

inline constexpr int pipeline_file_version = 1;

struct PipelineFile {
  Blueprint blueprint;
  /// Only those that a file can give.
  Options options;
};

/// By the ending of its name.
bool is_pipeline_file(const std::filesystem::path& path);

/// Also reads the models, and loads the libraries. Errors name the file and the line.
PipelineFile read_pipeline_file(const std::filesystem::path& path);

/// Needs the modules' recipes only. What has no file yet is written beside it.
void write_pipeline_file(const std::filesystem::path& path, const PipelineFile& file);

}  // namespace stagewise
