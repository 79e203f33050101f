#pragma once

#include "libpipeline/core/signature.hpp"

/// Requests that are written as text: a line of JSON Lines, or a plain line.
namespace stagewise::io {

/// The line is an object keyed by the names of `signature`'s inputs, whose values are nested lists.
/// Other keys are left out. Any other value stands for the input in `wanted`, if there is just one.
Tensors decode_json_request(std::string_view line, const Signature& signature,
                            const std::vector<TensorInfo>& wanted);

/// One string, with as many axes as `input` has.
Tensor text_for(const std::string& text, const TensorInfo& input);

}  // namespace stagewise::io
