#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <set>

#include <stagewise/tensor.hpp>

namespace stagewise::serve {

/// What the server takes from a Triton `config.pbtxt`. docs/serving-models.md lists the keys.
struct ModelConfig {
  /// An output that feeds an input in a sequence's next request.
  struct State {
    std::string input;
    std::string output;
    /// Of the zeros with which a sequence starts.
    Shape shape;
  };

  /// Whether there was a file.
  bool is_given = false;
  /// How many of the highest versions to serve, among `only_versions` if there are any.
  std::size_t version_count = 1;
  std::set<std::int64_t> only_versions;
  std::string file_name;
  /// Above 0, the first axis of every tensor is a batch.
  int max_batch_size = 0;
  /// Absent unless requests are to be batched.
  std::optional<std::chrono::microseconds> batch_delay;
  /// The level of a request that names none. Level 1 goes first.
  std::int64_t default_priority_level = 2;
  std::optional<std::chrono::microseconds> sequence_idle;
  std::vector<State> states;
  /// The keys that have no effect here.
  std::set<std::string> ignored;
};

/// Throws for a key that would change the model's answers, and that the server lacks. Errors name
/// the file.
ModelConfig read_config(const std::filesystem::path& file);

}  // namespace stagewise::serve
