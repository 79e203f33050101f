stagewise_vectorise(tensor/strided.cpp tensor/tensor.cpp ops/block_weights.cpp ops/logic.cpp
  ops/next_token.cpp)
stagewise_part(stagewise_graph base tensor ir ops contrib backend plan passes onnx partition hosts
  USES Boost::headers onnx_proto PkgConfig::re2 PkgConfig::utf8proc)
stagewise_computes(stagewise_graph)
