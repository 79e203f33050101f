"""Where ONNX Runtime defines these classes."""

from .._ort.interface import InferenceSession, IOBinding, OrtValue

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]
