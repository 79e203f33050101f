stagewise_program(fma_limit .)
target_link_libraries(fma_limit PRIVATE stagewise stagewise_highway fmt::fmt Threads::Threads)

stagewise_program(flow_bench flow)
target_link_libraries(flow_bench PRIVATE stagewise fmt::fmt TBB::tbb)
