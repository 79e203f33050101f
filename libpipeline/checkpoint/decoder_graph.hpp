#pragma once

#include "libpipeline/checkpoint/decoder_weights.hpp"

/// The graph of a decoder, in the form that ONNX Runtime GenAI's model builder gives it for the
/// CPU.
namespace stagewise::checkpoint {

/// Writes the model and its weights file into `folder`.
void write_decoder(const Config& config, const DecoderWeights& weights, Weights format,
                   const std::filesystem::path& folder);

}  // namespace stagewise::checkpoint
