stagewise_program(fma_limit .)
target_link_libraries(fma_limit PRIVATE stagewise stagewise_highway fmt::fmt Threads::Threads)

stagewise_program(flow_bench flow)
target_link_libraries(flow_bench PRIVATE stagewise fmt::fmt TBB::tbb)

stagewise_program(cluster_bench cluster)
target_link_libraries(cluster_bench PRIVATE stagewise_test_support)
target_compile_definitions(cluster_bench PRIVATE
  STAGEWISE_SMALL_MODEL="${PROJECT_SOURCE_DIR}/examples/fashion_mnist/model.onnx")

stagewise_program(generation_bench generation)
target_link_libraries(generation_bench PRIVATE stagewise_test_support)
