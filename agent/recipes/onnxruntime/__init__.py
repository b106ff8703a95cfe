"""Builds ONNX Runtime through its own build.py, as its build_aar_package.py does."""

from agent.recipes.onnxruntime.recipe import OnnxRuntimeRecipe

__all__ = ["OnnxRuntimeRecipe"]
