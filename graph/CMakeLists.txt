stagewise_library(stagewise_graph . onnx ops passes plan)
target_include_directories(stagewise_graph PUBLIC include)
target_link_libraries(stagewise_graph PUBLIC fmt::fmt PRIVATE Boost::headers onnx_proto)
