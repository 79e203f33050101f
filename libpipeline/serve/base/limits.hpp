#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

/// What the server refuses. docs/serving.md lists the same figures.
namespace stagewise::serve {

/// Those that flags can change.
struct Limits {
  /// Of an HTTP body or a gRPC message, as it is sent and after inflating.
  std::int64_t body_bytes = std::int64_t{64} << 20;
  /// Of all requests and responses that the server holds.
  std::int64_t buffered_bytes = std::int64_t{1} << 30;
  std::size_t connections = 4096;
  /// The requests that one model may have, waiting or running.
  std::size_t queue = 512;
  /// How long a client may pause in the middle of a request.
  std::chrono::milliseconds client_timeout = std::chrono::seconds(10);
  /// How long a connection may stay open without a request.
  std::chrono::milliseconds idle_timeout = std::chrono::minutes(10);
};

inline constexpr std::size_t most_header_bytes = std::size_t{16} << 10;
/// A request or a response that moves more slowly than this uses up its timeout.
inline constexpr std::int64_t least_bytes_a_second = std::int64_t{8} << 10;
/// A client may pause so many times longer in reading than in sending, since the system's buffers
/// hide its progress.
inline constexpr int reading_allowance = 6;
inline constexpr std::uint32_t most_calls_a_connection = 4096;
/// A longer one counts as this.
inline constexpr std::chrono::hours longest_timeout{24 * 366};

inline constexpr int most_json_depth = 64;
/// The values of a request, other than the numbers of its tensors. Each takes far more memory than
/// its bytes on the wire.
inline constexpr std::int64_t most_values = std::int64_t{1} << 20;
inline constexpr std::size_t most_keys_an_object = 1024;

inline constexpr std::size_t most_outputs = 4096;
inline constexpr std::size_t most_sequences = 16'384;
inline constexpr std::size_t most_id_bytes = 256;
/// In one request for embeddings or for a ranking.
inline constexpr std::size_t most_texts = 2048;
/// In one request for completions: its prompts times `n`.
inline constexpr std::int64_t most_choices = 128;

}  // namespace stagewise::serve
