# Tiles are arrays of vectors, which the scalable instruction sets do not allow. SSSE3 would only
# lengthen the build.
add_library(stagewise_highway INTERFACE)
target_link_libraries(stagewise_highway INTERFACE hwy::hwy)
target_compile_definitions(stagewise_highway INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

# Each of these includes itself, once for each instruction set.
stagewise_keep_apart(simd/*.cpp)
stagewise_vectorise(
  kernels/attention_step.cpp kernels/int8.cpp kernels/int8_weights.cpp kernels/resize.cpp panels.cpp)
stagewise_part(stagewise_cpu . kernels simd USES stagewise_highway TBB::tbb)
