#include "libpipeline/backends/cpu/simd/processor.hpp"

#include <hwy/targets.h>

#if HWY_ARCH_X86
#define STAGEWISE_HAS_FEATURE(name) (__builtin_cpu_init(), __builtin_cpu_supports(name) != 0)
#else
#define STAGEWISE_HAS_FEATURE(name) false
#endif

#include <sys/auxv.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>

#include "graph/base/error.hpp"

namespace stagewise::cpu {
namespace {

std::atomic<bool> is_limited = false;

}  // namespace

bool has_avx512_bfloat16() {
  return STAGEWISE_HAS_FEATURE("avx512bf16");
}

bool has_avx512_vnni() {
  return STAGEWISE_HAS_FEATURE("avx512vnni");
}

bool has_avx_vnni() {
  return STAGEWISE_HAS_FEATURE("avxvnni") && !is_limited;
}

bool has_neon_dot_product() {
#if HWY_ARCH_ARM_A64
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 && !is_limited;
#else
  return false;
#endif
}

bool has_separate_adders() {
#if HWY_ARCH_X86
  return STAGEWISE_HAS_FEATURE("avx512f") && __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

std::string instruction_sets() {
  if constexpr (HWY_ARCH_ARM_A64) {
    return has_neon_dot_product() ? "NEON, dot product" : "NEON";
  }
  const std::int64_t best = hwy::SupportedAndGeneratedTargets().front();
  if (best > HWY_AVX3) {
    return fmt::format("{}{}", hwy::TargetName(best),
                       best == HWY_AVX2 && has_avx_vnni() ? ", VNNI" : "");
  }
  return fmt::format("AVX-512{}{}", has_avx512_vnni() ? ", VNNI" : "",
                     has_avx512_bfloat16() ? ", BF16" : "");
}

void limit_instruction_sets() {
  const char* const variable = std::getenv("STAGEWISE_MAX_ISA");  // NOLINT(concurrency-mt-unsafe)
  const std::string_view name = variable != nullptr ? variable : "";
  if (name.empty()) {
    return;
  }
#if HWY_ARCH_ARM_A64
  const std::map<std::string_view, std::int64_t> best{{"neon", HWY_NEON}};
  const char* const known = "neon";
#else
  const std::map<std::string_view, std::int64_t> best{
      {"avx2", HWY_AVX2}, {"sse4", HWY_SSE4}, {"scalar", HWY_EMU128}};
  const char* const known = "avx2, sse4 or scalar";
#endif
  if (!best.contains(name)) {
    fail("STAGEWISE_MAX_ISA is {}, but must be {}", quote(name), known);
  }
  static std::once_flag once;
  std::call_once(once, [&] {
    is_limited = true;
    // Each target is a bit, and a better one has a lower bit, also in Highway's later releases.
    hwy::DisableTargets(best.at(name) - 1);
  });
}

}  // namespace stagewise::cpu
