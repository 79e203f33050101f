// Prints the GFLOP/s of multiply-adds on registers alone, on all cores at once: the most that a
// direct convolution or product could reach.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/bench/fma_limit.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {

/// Returns the number of operations done. `seed` keeps the compiler from working them out.
double spin(std::atomic<float>& seed) {
  constexpr int rounds = 20'000'000;
  std::array<Vector, 12> sums;
  for (Vector& sum : sums) {
    sum = splat(seed.load());
  }
  const Vector factor = splat(seed.load());
  for (int round = 0; round < rounds; ++round) {
    STAGEWISE_UNROLLED
    for (Vector& sum : sums) {
      sum = hn::MulAdd(sum, factor, factor);
    }
  }
  STAGEWISE_UNROLLED
  for (const Vector& sum : sums) {
    seed = hn::GetLane(sum) / 2;
  }
  return 2.0 * rounds * sums.size() * lanes;
}

}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagewise::cpu {

HWY_EXPORT(spin);

double measure(int cores) {
  std::atomic<float> seed = 0.5;
  std::atomic<double> operations = 0;
  const auto start = std::chrono::steady_clock::now();
  {
    std::vector<std::jthread> threads(cores);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] { operations += HWY_DYNAMIC_DISPATCH(spin)(seed); });
    }
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return operations / time.count() / 1e9;
}

}  // namespace stagewise::cpu

int main(int count, char** arguments) {
  const int cores = count > 1 ? static_cast<int>(std::strtol(arguments[1], nullptr, 10)) : 1;
  double best = 0;
  for (int round = 0; round < 20; ++round) {
    best = std::max(best, stagewise::cpu::measure(cores));
  }
  std::printf("%.1f\n", best);
}
#endif
