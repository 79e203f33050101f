#pragma once

#include "libpipeline/embed/encoder_graph.hpp"

/// What is done to a request's output: the modules after the pooling, or a reranker's activation.
namespace stagewise::embed {

/// Turns a pooled vector into the embedding, or logits into the score. It throws for a vector of
/// the wrong size.
using Head = std::function<std::vector<float>(std::vector<float>)>;

Head read_head(const EncoderFolder& folder, const EncoderGraph& graph);

}  // namespace stagewise::embed
