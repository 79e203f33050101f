// Each warp takes 16 queries through all keys, a tile at a time. It keeps the largest score so far,
// and rescales its sums when that grows, which is known as an online softmax.

#include "libpipeline/backends/cuda/device/attention.hpp"
#include "libpipeline/backends/cuda/device/fragments.cuh"

namespace stagewise::cuda {
namespace {

constexpr int block_warps = 4;
constexpr int block_threads = 32 * block_warps;
constexpr int block_queries = fragment_rows * block_warps;

__host__ __device__ std::uint32_t blocks_per_matrix(const Attention& job) {
  return (job.query_count - 1) / block_queries + 1;
}

/// Fills a tile's first `Depth` columns from `rows` rows of `depth` elements, and with zeros.
template <int Depth, typename T, int Rows, int Pitch>
__device__ void load_tile(T (&tile)[Rows][Pitch], const T* first, std::int64_t stride, int rows,
                          int depth) {
  constexpr int width = sizeof(uint4) / sizeof(T);
#pragma unroll
  for (int start = 0; start < Rows * Depth; start += block_threads * width) {
    const int at = start + static_cast<int>(threadIdx.x) * width;
    const int row = at / Depth;
    const int column = at % Depth;
    *reinterpret_cast<uint4*>(&tile[row][column]) =
        row < rows && column < depth
            ? *reinterpret_cast<const uint4*>(first + row * stride + column)
            : uint4{};
  }
}

/// The softmax of one query so far. The four lanes of its quad each have some of its keys.
struct OnlineSoftmax {
  /// Turns that row of scores into weights, and rescales the row of `results` to match.
  template <int Tiles, int Steps>
  __device__ void weigh(int row, Sums (&scores)[Tiles], Sums (&results)[Steps]) {
    const float earlier = largest;
#pragma unroll
    for (const Sums& some : scores) {
      largest = fmaxf(largest, fmaxf(some.rows[row].x, some.rows[row].y));
    }
    largest = fmaxf(largest, __shfl_xor_sync(whole_warp, largest, 1));
    largest = fmaxf(largest, __shfl_xor_sync(whole_warp, largest, 2));
    // While all keys are hidden, their weights must be 0 and not NaN.
    const float shift = largest == -INFINITY ? 0 : largest;
    const float decay = __expf(earlier - shift);
    total *= decay;
#pragma unroll
    for (Sums& some : scores) {
      float2& pair = some.rows[row];
      pair = {__expf(pair.x - shift), __expf(pair.y - shift)};
      total += pair.x + pair.y;
    }
#pragma unroll
    for (Sums& some : results) {
      some.rows[row] = {some.rows[row].x * decay, some.rows[row].y * decay};
    }
  }

  __device__ float total_of_quad() const {
    const float half = total + __shfl_xor_sync(whole_warp, total, 1);
    return half + __shfl_xor_sync(whole_warp, half, 2);
  }

  float largest = -INFINITY;
  float total = 0;
};

/// What is added to a row of scores: the mask from `start` on, and for a tile's padding, which
/// begins at key `count`, minus infinity.
template <int Tiles>
__device__ void load_addends(const Attention& job, int row, Sums (&addends)[Tiles],
                             std::int64_t start, int count) {
  const auto* const mask = static_cast<const float*>(job.parts[Attention::Mask].data);
  const auto load = [&](const auto& pair_at) {
#pragma unroll
    for (int n = 0; n < Tiles; ++n) {
      addends[n].rows[row] = pair_at(n * fragment_columns + 2 * quad_member());
    }
  };
  const auto one_at = [&](int key) {
    return key >= count      ? -INFINITY
           : mask == nullptr ? 0
                             : mask[start + key * job.mask_column_stride];
  };
  if (mask != nullptr && job.mask_column_stride == 1 && count >= Tiles * fragment_columns &&
      reinterpret_cast<std::uintptr_t>(mask + start) % alignof(float2) == 0) {
    load([&](int key) { return *reinterpret_cast<const float2*>(mask + start + key); });
  } else {
    load([&](int key) { return float2{one_at(key), one_at(key + 1)}; });
  }
}

/// For keys and values of at most `Depth`.
template <typename Dot, int Depth>
__global__ void __launch_bounds__(block_threads) attend(const __grid_constant__ Attention job) {
  using T = typename Dot::Element;
  using Pair = typename Dot::Pair;
  using enum Attention::Part;
  constexpr int steps = Depth / fragment_columns;
  // Deep heads leave room for fewer keys. The padding spreads a fragment over all banks.
  constexpr int tile_keys = Depth <= 64 ? 64 : 32;
  constexpr int tiles = tile_keys / fragment_columns;
  constexpr int key_pitch = Depth + fragment_columns;
  constexpr int value_pitch = Depth + sizeof(uint4) / sizeof(T);
  __shared__ alignas(uint4) T keys[tile_keys][key_pitch];
  __shared__ alignas(uint4) T values[tile_keys][value_pitch];

  const auto starts = job.starts(blockIdx.x / blocks_per_matrix(job));
  const auto row_of = [&](Attention::Part part, std::int64_t row) {
    return static_cast<T*>(job.parts[part].data) + starts[part] + row * job.row_strides[part];
  };
  const std::int64_t upper = blockIdx.x % blocks_per_matrix(job) * block_queries +
                             threadIdx.x / 32 * fragment_rows + quad();
  // A row past the last repeats that one, and is not stored.
  const std::int64_t last = job.query_count - 1;
  const std::int64_t rows[2]{std::min(upper, last), std::min(upper + 8, last)};

  Fragment<Pair> queries[steps]{};
#pragma unroll
  for (int step = 0; step < steps; ++step) {
    const int column = step * fragment_columns + 2 * quad_member();
    if (column < job.key_depth) {
      queries[step] = {{*reinterpret_cast<const Pair*>(row_of(Queries, rows[0]) + column),
                        *reinterpret_cast<const Pair*>(row_of(Queries, rows[1]) + column)}};
    }
  }

  OnlineSoftmax softmaxes[2];
  Sums results[steps]{};
  for (int count = job.key_count; count > 0; count -= tile_keys) {
    const int first = job.key_count - count;
    // These come first, so that their loads are under way with the tiles'.
    Sums addends[tiles];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      load_addends(
          job, row, addends,
          starts[Mask] + rows[row] * job.row_strides[Mask] + first * job.mask_column_stride, count);
    }
    __syncthreads();
    load_tile<Depth>(keys, row_of(Keys, first), job.row_strides[Keys], count, job.key_depth);
    load_tile<Depth>(values, row_of(Values, first), job.row_strides[Values], count,
                     job.value_depth);
    __syncthreads();

    Sums scores[tiles]{};
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      Dot::multiply_add(scores, queries[step],
                        RightFactor<T, Pair, 1, key_pitch>{&keys[0][step * fragment_columns]});
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) {
#pragma unroll
      for (int n = 0; n < tiles; ++n) {
        float2& pair = scores[n].rows[row];
        pair = {pair.x * job.scale + addends[n].rows[row].x,
                pair.y * job.scale + addends[n].rows[row].y};
      }
      softmaxes[row].weigh(row, scores, results);
    }
#pragma unroll
    for (int n = 0; n < tiles; ++n) {
      Dot::multiply_add(results,
                        {{Dot::narrowed(scores[n].rows[0]), Dot::narrowed(scores[n].rows[1])}},
                        RightFactor<T, Pair, value_pitch, 1>{values[n * fragment_columns]});
    }
  }

#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const float total = softmaxes[row].total_of_quad();
    const bool is_cleared = job.clears_nan && !(total > 0);
    const float inverse = 1 / total;
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      const int column = step * fragment_columns + 2 * quad_member();
      const float2 sum = results[step].rows[row];
      if (upper + 8 * row <= last && column < job.value_depth) {
        *reinterpret_cast<Pair*>(row_of(Output, rows[row]) + column) =
            Dot::narrowed(is_cleared ? float2{} : float2{sum.x * inverse, sum.y * inverse});
      }
    }
  }
}

template <typename Dot>
auto kernel_for(int depth) {
  return depth <= 32   ? attend<Dot, 32>
         : depth <= 64 ? attend<Dot, 64>
                       : attend<Dot, Attention::most_depth>;
}

}  // namespace

cudaError_t launch(const Attention& attention, cudaStream_t stream) {
  const int depth = std::max(attention.key_depth, attention.value_depth);
  const auto kernel = attention.parts[Attention::Queries].type == ElementType::Float16
                          ? kernel_for<Float16Dot>(depth)
                      : attention.allows_tf32 ? kernel_for<TensorFloat32Dot>(depth)
                                              : kernel_for<Float32Dot>(depth);
  kernel<<<attention.matrices * blocks_per_matrix(attention), block_threads, 0, stream>>>(
      attention);
  return cudaGetLastError();
}

}  // namespace stagewise::cuda
