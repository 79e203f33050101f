#pragma once

#include <atomic>

#include <stagewise/pipeline.hpp>

#include "libpipeline/embed/encoder_graph.hpp"
#include "libpipeline/text/tokenizer/tokenizer.hpp"

namespace stagewise::embed {

/// An encoder's graph and its pooling as a pipeline, and the requests that this takes.
class EncoderPipeline {
 public:
  /// `graph` is what was made of `model`. A text runs alone unless `graph.may_batch`.
  EncoderPipeline(Model model, EncoderGraph graph, const EncoderFolder& folder,
                  text::Padding padding, const Options& options);

  Pipeline& pipeline() { return pipeline_; }
  bool batches() const { return graph_.may_batch; }

  /// The first `unpooled` tokens are left out of the pooling, and `more` tokens of padding added.
  Tensors request_for(const text::Encoding& encoding, std::int64_t unpooled,
                      std::int64_t more = 0) const;
  /// The pooled vector, or the labels' values.
  static std::vector<float> values_in(const Tensors& outputs);

 private:
  Module model_module(Model model, const std::filesystem::path& file, const Options& options);
  Pipeline build(Model model, const EncoderFolder& folder, Options options);
  /// What fills up that input.
  std::int64_t padding_of(const std::string& input) const;

  EncoderGraph graph_;
  text::Padding padding_;
  std::int64_t first_position_;
  bool has_token_types_;
  bool has_batch_key_ = false;
  mutable std::atomic<std::uint32_t> long_texts_ = 0;
  Pipeline pipeline_;  // Last, since it is built from the rest.
};

}  // namespace stagewise::embed
