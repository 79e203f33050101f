// Attention by its definition. The real kernel is written for warps, and only a device can run it.

#include "libpipeline/backends/cuda/device/attention.hpp"

#include <algorithm>
#include <numeric>

#include "tests/libpipeline/backends/cuda/simulator/simulator.hpp"

namespace stagewise::cuda {
namespace {

using enum Attention::Part;

/// One matrix of the batch.
struct Head {
  double at(Attention::Part part, std::int64_t row, std::int64_t column) const {
    return job.parts[part].load<double>(starts[part] + row * job.row_strides[part] + column);
  }

  bool has_aligned_rows(Attention::Part part) const {
    const auto address = reinterpret_cast<std::uintptr_t>(job.parts[part].data);
    return address % 16 == 0 && starts[part] % Attention::depth_step == 0 &&
           job.row_strides[part] % Attention::depth_step == 0;
  }

  std::vector<double> weights_for(std::int64_t query) const {
    std::vector<double> weights(job.key_count);
    for (int key = 0; key < job.key_count; ++key) {
      for (int column = 0; column < job.key_depth; ++column) {
        weights[key] += job.scale * at(Queries, query, column) * at(Keys, key, column);
      }
      if (job.parts[Mask].data != nullptr) {
        weights[key] =
            static_cast<float>(weights[key] + at(Mask, query, key * job.mask_column_stride));
      }
    }
    const double largest = std::ranges::max(weights);
    std::ranges::transform(weights, weights.begin(),
                           [&](double score) { return std::exp(score - largest); });
    const double total = std::reduce(weights.begin(), weights.end());
    std::ranges::transform(weights, weights.begin(), [&](double weight) {
      return job.clears_nan && std::isnan(total) ? 0 : weight / total;
    });
    return weights;
  }

  void operator()() const {
    for (int query = 0; query < job.query_count; ++query) {
      const std::vector<double> weights = weights_for(query);
      for (int column = 0; column < job.value_depth; ++column) {
        double sum = 0;
        for (int key = 0; key < job.key_count; ++key) {
          sum += weights[key] * at(Values, key, column);
        }
        job.parts[Output].store(starts[Output] + query * job.row_strides[Output] + column, sum);
      }
    }
  }

  Attention job;
  std::array<std::int64_t, PartCount> starts;
};

}  // namespace

cudaError_t launch(const Attention& attention, cudaStream_t stream) {
  for (std::uint32_t matrix = 0; matrix < attention.matrices; ++matrix) {
    const Head head{attention, attention.starts(matrix)};
    for (const Attention::Part part : {Queries, Keys, Values, Output}) {
      simulator::require_on_device(attention.parts[part].data, 1);
      if (!head.has_aligned_rows(part)) {
        return cudaErrorMisalignedAddress;
      }
    }
    simulator::enqueue(stream, head);
  }
  return cudaSuccess;
}

}  // namespace stagewise::cuda
