stagewise_library(stagewise_cpu . fusion kernels simd)
target_link_libraries(stagewise_cpu PUBLIC stagewise_graph PRIVATE hwy::hwy TBB::tbb)
# Tiles are arrays of vectors, which the scalable instruction sets do not allow. SSSE3 would only
# lengthen the build.
target_compile_definitions(stagewise_cpu PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
