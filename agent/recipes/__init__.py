"""How one ABI of a project gets built. A new recipe is a subclass of `Recipe`, named here."""

from pkgutil import resolve_name

from agent.recipes.base import Recipe

_CLASSES = (
    "command:CommandRecipe",
    "cmake:CMakeRecipe",
    "ndk_build:NdkBuildRecipe",
    "cargo:CargoRecipe",
    "gradle.recipe:GradleRecipe",
    "onnxruntime.recipe:OnnxRuntimeRecipe",
)
RECIPES: dict[str, type[Recipe]] = {
    recipe.name: recipe for recipe in (resolve_name(f"{__name__}.{name}") for name in _CLASSES)
}
