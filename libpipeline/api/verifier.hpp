#pragma once

#include <stagewise/pipeline.hpp>

namespace stagewise {

/// Runs a pipeline beside the plain, uncut evaluation of its models.
class Verifier {
 public:
  /// As `load`.
  Verifier(const std::filesystem::path& file, const Options& options);

  Pipeline& pipeline() { return tuned_; }

  /// Nothing if the outputs agree. Otherwise how one differs and, for a model on its own, which is
  /// the first tensor that does. Throws if either side fails. The requests are one stream.
  std::optional<std::string> check(const Tensors& request);

 private:
  std::string first_difference(const Tensors& request) const;

  std::filesystem::path file_;
  Options options_;
  Pipeline tuned_;
  Pipeline plain_;
  Stream tuned_stream_ = tuned_.open_stream();
  Stream plain_stream_ = plain_.open_stream();
};

}  // namespace stagewise
