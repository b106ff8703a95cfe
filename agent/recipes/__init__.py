"""How one ABI of a project gets built. A new recipe is a subclass of `Recipe`, named here."""

import importlib

from agent.recipes.base import Recipe

_RECIPES = {
    "command": ("agent.recipes.command", "CommandRecipe"),
    "cmake": ("agent.recipes.cmake", "CMakeRecipe"),
    "onnxruntime": ("agent.recipes.onnxruntime", "OnnxRuntimeRecipe"),
}


def recipe_named(name: str) -> Recipe:
    module, kind = _RECIPES[name]
    recipe: Recipe = getattr(importlib.import_module(module), kind)()
    return recipe
