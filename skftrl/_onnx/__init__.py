"""A fitted model as an ONNX graph. Only `skftrl.onnx` imports it, as it needs the extra."""
