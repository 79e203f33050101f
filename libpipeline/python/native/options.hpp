#pragma once

#include "libpipeline/python/native/bindings.hpp"

/// From keyword arguments. Each raises a TypeError for one that is unknown or of the wrong kind.
namespace stagewise::python {

Options pipeline_options(const nb::dict& given);
/// The other way round.
nb::dict keywords_of(const Options& options);
ModelOptions model_options(const nb::dict& given);
FunctionOptions function_options(const nb::dict& given, FunctionOptions defaults);
RequestOptions request_options(const nb::dict& given);
LanguageOptions language_options(const nb::dict& given);
GenerateOptions generate_options(const nb::dict& given);
ProfileDetail profile_detail(nb::handle word);

}  // namespace stagewise::python
