"""ONNX Runtime's Python interface, on top of pipelines. `stagewise` exports its names."""
