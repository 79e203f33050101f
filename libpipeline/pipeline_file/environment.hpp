#pragma once

#include "libpipeline/pipeline_file/entry.hpp"

namespace stagewise {

/// Puts the variables that a file lists under `environment` in place of each `${NAME}` in its
/// values. A file without that key is returned as it is, and so keeps such text.
Entry with_environment(Entry file);

}  // namespace stagewise
