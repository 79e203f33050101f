#pragma once

#include "libpipeline/compose/python_function.hpp"
#include "libpipeline/pipeline_file/entry.hpp"

/// The keys of a module's map that describe a Python function.
namespace stagewise {

PythonFunction read_python_function(const Entry& module);
/// Without its folder, which is written as any other path.
void write_python_function(Entry& module, const PythonFunction& function);

}  // namespace stagewise
