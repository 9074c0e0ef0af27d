"""A fit as an ONNX model. `model.py` has the entry point, and needs the `onnx` extra only when called."""
