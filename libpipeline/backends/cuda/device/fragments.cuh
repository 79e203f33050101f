#pragma once

#include <cuda_fp16.h>

/// Products of small matrices that a warp holds in its registers, as tensor cores lay them out.
///
/// A fragment is 16 rows of 8 columns. The lanes form eight quads. Quad `q` has rows `q` and
/// `q + 8`, and its member `m` has columns `2m` and `2m + 1` of both.
namespace stagewise::cuda {

inline constexpr int fragment_rows = 16;
inline constexpr int fragment_columns = 8;
inline constexpr unsigned whole_warp = 0xFFFFFFFF;

inline __device__ int quad() {
  return static_cast<int>(threadIdx.x) % 32 / 4;
}

inline __device__ int quad_member() {
  return static_cast<int>(threadIdx.x) % 4;
}

/// A lane's share of a fragment, by row.
template <typename Pair>
struct Fragment {
  Pair rows[2];
};
using Sums = Fragment<float2>;

/// A right factor of eight rows in shared memory, with those distances between its elements.
template <typename T, typename Pair, int RowStride, int ColumnStride>
struct RightFactor {
  /// Rows `2 * pair` and `2 * pair + 1` of that column.
  __device__ Pair at(int pair, int column) const {
    const T* const upper = first + 2 * pair * RowStride + column * ColumnStride;
    return RowStride == 1 ? *reinterpret_cast<const Pair*>(upper) : Pair{*upper, upper[RowStride]};
  }

  const T* first;
};

// Each dot adds `left x right` to a row of fragments, in float32.

struct Float16Dot {
  using Element = __half;
  using Pair = __half2;

  static __device__ Pair narrowed(float2 pair) { return __float22half2_rn(pair); }

  template <int Count, typename Right>
  static __device__ void multiply_add(Sums (&sums)[Count], Fragment<Pair> left, Right right) {
    const auto word = [](const Pair& pair) { return reinterpret_cast<const unsigned&>(pair); };
#pragma unroll
    for (int n = 0; n < Count; ++n) {
      float2(&rows)[2] = sums[n].rows;
      asm volatile(
          "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(rows[0].x), "+f"(rows[0].y), "+f"(rows[1].x), "+f"(rows[1].y)
          : "r"(word(left.rows[0])), "r"(word(left.rows[1])),
            "r"(word(right.at(quad_member(), n * fragment_columns + quad()))));
    }
  }
};

/// Tensor cores have no exact float32, so each lane fetches its quad's part of the left factor.
struct Float32Dot {
  using Element = float;
  using Pair = float2;

  static __device__ Pair narrowed(float2 pair) { return pair; }

  template <int Count, typename Right>
  static __device__ void multiply_add(Sums (&sums)[Count], Fragment<Pair> left, Right right) {
#pragma unroll
    for (int member = 0; member < 4; ++member) {
      const auto fetched = [member](Pair pair) {
        return Pair{__shfl_sync(whole_warp, pair.x, member, 4),
                    __shfl_sync(whole_warp, pair.y, member, 4)};
      };
      const Pair factors[2]{fetched(left.rows[0]), fetched(left.rows[1])};
#pragma unroll
      for (int n = 0; n < Count; ++n) {
        const Pair even = right.at(member, n * fragment_columns + 2 * quad_member());
        const Pair odd = right.at(member, n * fragment_columns + 2 * quad_member() + 1);
#pragma unroll
        for (int row = 0; row < 2; ++row) {
          float2& sum = sums[n].rows[row];
          sum.x = fmaf(factors[row].y, even.y, fmaf(factors[row].x, even.x, sum.x));
          sum.y = fmaf(factors[row].y, odd.y, fmaf(factors[row].x, odd.x, sum.y));
        }
      }
    }
  }
};

/// Cards before compute capability 8.0 lack the format, and use float32.
struct TensorFloat32Dot : Float32Dot {
#if __CUDA_ARCH__ >= 800
  /// The instruction gives member `m` terms `m` and `m + 4`. A sum does not mind which terms those
  /// are, as long as both factors agree.
  template <int Count, typename Right>
  static __device__ void multiply_add(Sums (&sums)[Count], Fragment<Pair> left, Right right) {
    const auto word = [](float value) {
      unsigned rounded = 0;
      asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(value));
      return rounded;
    };
#pragma unroll
    for (int n = 0; n < Count; ++n) {
      float2(&rows)[2] = sums[n].rows;
      const Pair column = right.at(quad_member(), n * fragment_columns + quad());
      asm volatile(
          "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(rows[0].x), "+f"(rows[0].y), "+f"(rows[1].x), "+f"(rows[1].y)
          : "r"(word(left.rows[0].x)), "r"(word(left.rows[1].x)), "r"(word(left.rows[0].y)),
            "r"(word(left.rows[1].y)), "r"(word(column.x)), "r"(word(column.y)));
    }
  }
#endif
};

}  // namespace stagewise::cuda
