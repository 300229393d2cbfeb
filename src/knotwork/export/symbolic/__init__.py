"""ONNX and CasADi, from one set of formulas without branches."""
