# Tiles are arrays of vectors, which the scalable instruction sets do not allow. SSSE3 would only
# lengthen the build, as would the emulated vectors that some compilers get for scalar code.
add_library(stagewise_highway INTERFACE)
target_link_libraries(stagewise_highway INTERFACE hwy::hwy)
target_compile_definitions(stagewise_highway INTERFACE HWY_BROKEN_EMU128=1
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

# Each of these includes itself, once for each instruction set.
stagewise_keep_apart(simd/*.cpp)
stagewise_vectorise(
  kernels/group_norm.cpp kernels/int8.cpp kernels/paged_attention.cpp kernels/resize.cpp
  kernels/rotary.cpp schedule/panels.cpp steps/attention_step.cpp steps/block_panels.cpp steps/int8_weights.cpp)
stagewise_part(stagewise_cpu . kernels schedule simd steps USES stagewise_highway TBB::tbb)
stagewise_computes(stagewise_cpu)

# With every check, and each inline, one file of unrolled tiles takes four minutes to compile.
if(STAGEWISE_SANITIZE STREQUAL address)
  file(GLOB unrolled simd/tile*.cpp simd/blocks.cpp simd/pointwise.cpp)
  set_source_files_properties(${unrolled} PROPERTIES COMPILE_OPTIONS
    "-fno-sanitize=undefined,fuzzer-no-link;-fno-sanitize-address-use-after-scope;-fsanitize-address-outline-instrumentation")
endif()
