"""Builds ONNX Runtime through its own build.py, as its build_aar_package.py does."""
