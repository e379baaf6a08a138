"""The golden model: what a network computes according to the ONNX and QONNX specifications."""
