#pragma once

#include <cstdint>

/// What Stagewise refuses. docs/limits.md lists the same figures.
namespace stagewise::limits {

inline constexpr std::int64_t tensor_bytes = std::int64_t{16} << 30;
inline constexpr int tensor_rank = 32;
/// Operations in a model, counted after its functions are inlined.
inline constexpr int operations = 2'000'000;
/// Functions that call functions.
inline constexpr int function_depth = 64;
/// What all inlined calls of functions may take in memory.
inline constexpr std::int64_t inlined_bytes = std::int64_t{1} << 30;
/// What all sparse weights may take once they are dense.
inline constexpr std::int64_t sparse_bytes = std::int64_t{1} << 30;
/// Bodies of control flow within each other.
inline constexpr int body_depth = 32;
/// An archive's arrays may have this many bytes, or that many times the archive's own.
inline constexpr std::int64_t archive_bytes = std::int64_t{1} << 30;
inline constexpr std::int64_t archive_expansion = 100;
/// Any size, stride, dilation or padding of a convolution's or a pool's window.
inline constexpr std::int64_t window_extent = std::int64_t{1} << 24;
inline constexpr std::int64_t image_pixels = 250'000'000;
inline constexpr int threads = 1024;
inline constexpr int stages = 1024;
/// Hosts that one plan is for.
inline constexpr int planned_hosts = 256;
inline constexpr std::int64_t plan_file_bytes = std::int64_t{256} << 20;
/// Requests in one batch.
inline constexpr int batch = 65'536;
inline constexpr std::int64_t pipeline_file_bytes = std::int64_t{4} << 20;
/// Entries of a pipeline file and of those that it includes, counted with their aliases expanded.
inline constexpr int pipeline_file_entries = 100'000;
/// Pipelines within pipelines, in files.
inline constexpr int pipeline_depth = 32;
inline constexpr int stop_strings = 64;
inline constexpr std::int64_t stop_string_bytes = 1024;
/// A prompt with more bytes than this for each token of the context is refused unread.
inline constexpr std::int64_t prompt_bytes_a_token = 256;

}  // namespace stagewise::limits
