stagewise_part(stagewise_graph . onnx ops passes plan USES Boost::headers onnx_proto)
stagewise_vectorise(strided.cpp tensor.cpp ops/logic.cpp)
stagewise_computes(stagewise_graph)
