#pragma once

#include <stagewise/module.hpp>

#include "libpipeline/checkpoint/fields.hpp"

/// From the states of a text's tokens to one vector, as sentence-transformers' Pooling does it.
namespace stagewise::embed {

enum class Pooling : std::uint8_t { First, Max, Mean, SumOverRoot, WeightedMean, Last };

/// From a Pooling module's config.json, in its old form or its new.
std::vector<Pooling> read_poolings(const checkpoint::Fields& config);

/// Takes "states" of [1, tokens, width], and "span" with the first token that counts and the end of
/// those. It gives "pooled" of [1, any], with the poolings one after another.
Module pooling_module(std::vector<Pooling> poolings, ElementType type);

}  // namespace stagewise::embed
