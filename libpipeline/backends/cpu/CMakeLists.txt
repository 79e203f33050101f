# The routines are compiled for these instruction sets alone, whichever others a release of Highway
# has. Tiles are arrays of vectors, which the scalable sets do not allow, and the rest would only
# lengthen the build.
add_library(stagewise_highway INTERFACE)
target_link_libraries(stagewise_highway INTERFACE hwy::hwy)
target_compile_definitions(stagewise_highway INTERFACE HWY_BROKEN_EMU128=1
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_BASELINE_NEON|HWY_SCALAR))")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # This turns off Highway's own choice at run time, whose NEON asks for AES. A Raspberry Pi 4 has none.
  target_compile_definitions(stagewise_highway INTERFACE TOOLCHAIN_MISS_SYS_AUXV_H)
endif()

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
