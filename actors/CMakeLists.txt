stagewise_library(stagewise_actors .)
target_link_libraries(stagewise_actors
  PUBLIC stagewise_graph
  PRIVATE CAF::core TBB::tbb Threads::Threads)
