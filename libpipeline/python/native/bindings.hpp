#pragma once

#include <stagewise/stagewise.hpp>

#include "libpipeline/python/native/interpreter.hpp"

/// The parts of `stagewise._native`, which only the package's own Python code uses.
namespace stagewise::python {

/// Where None stands for a skipped output.
using MaybeTensors = std::map<std::string, std::optional<Tensor>>;

/// `callable` is in the form that `_callables.py` gives it.
Module make_function(std::vector<TensorInfo> inputs, std::vector<TensorInfo> outputs,
                     nb::handle callable, const nb::dict& options);
Module make_fan_out(std::vector<TensorInfo> inputs, std::vector<TensorInfo> outputs,
                    nb::handle callable, const nb::dict& options);

void bind_tensors(nb::module_& module);
void bind_composition(nb::module_& module);
void bind_imports(nb::module_& module);
void bind_pipeline(nb::module_& module);
void bind_generation(nb::module_& module);
void bind_session(nb::module_& module);

}  // namespace stagewise::python
