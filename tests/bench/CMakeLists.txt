stagewise_program(fma_limit .)
target_link_libraries(fma_limit PRIVATE stagewise_cpu hwy::hwy Threads::Threads)
