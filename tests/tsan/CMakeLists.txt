# Any build compiles it, so that the linter sees it.
add_library(handovers OBJECT)
stagewise_sources(handovers .)
target_link_libraries(handovers PRIVATE TBB::tbb)

# In a library that is loaded before CAF, TBB and libstdc++, its functions stand in front of theirs.
if(STAGEWISE_SANITIZE STREQUAL thread)
  add_library(stagewise_handovers SHARED)
  target_link_libraries(stagewise_handovers PRIVATE handovers)
  get_target_property(others stagewise LINK_LIBRARIES)
  set_target_properties(stagewise PROPERTIES LINK_LIBRARIES "stagewise_handovers;${others}")
  target_link_libraries(stagewise INTERFACE stagewise_handovers)
endif()
