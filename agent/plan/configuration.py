"""agent.toml with all its keys: the project's own, and those of every recipe and part."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo, create_model

from agent.config import project, root
from agent.config.fields import KeyGroup
from agent.config.load import Edit, load_as
from agent.package.formats import PARTS_WITH_KEYS
from agent.recipes import RECIPES


def _only_for_its_recipe(value: Any, info: ValidationInfo) -> Any:
    key = info.field_name or ""
    owners = [name for name, recipe in RECIPES.items() if key in recipe.model_fields]
    is_set = value != RECIPES[owners[0]].model_fields[key].default
    if is_set and info.data.get("recipe", owners[0]) not in owners:
        names = " or ".join(owners)
        raise ValueError(f"only the {names} recipe uses this; remove it, or change `recipe`")
    return value


def _group_is_known(value: str | None, info: ValidationInfo) -> str | None:
    if value is None and "recipe" in info.data and not RECIPES[info.data["recipe"]].default_group:
        raise ValueError('is missing; add a Maven group, such as group = "com.example"')
    return value


def _keys() -> dict[str, Any]:
    own = project.Project.model_fields
    keys: dict[str, Any] = {
        "recipe": Annotated[Literal[*RECIPES], own["recipe"]],
        "group": Annotated[own["group"].annotation, own["group"], AfterValidator(_group_is_known)],
    }
    groups: list[type[KeyGroup]] = [*RECIPES.values(), *PARTS_WITH_KEYS]
    for group in groups:
        checks = [AfterValidator(_only_for_its_recipe)] if group in RECIPES.values() else []
        keys |= {k: Annotated[f.annotation, f, *checks] for k, f in group.model_fields.items()}
    return keys


AllKeys: Any = create_model("Project", __base__=project.Project, **_keys())
_projects = tuple[AllKeys, ...]
Config = create_model("Config", __base__=root.Config, projects=(_projects, Field(alias="project")))


def load_config(path: Path, edit: Edit = dict) -> root.Config:
    return load_as(Config, path, edit)
