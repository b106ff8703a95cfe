"""The variants of all projects: those that can be built, and what is wrong with the others."""

import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

from agent import files
from agent.config.fields import NAME_ADVICE, is_name
from agent.config.problems import read_text
from agent.config.project import Project
from agent.config.settings import Settings, load_settings, settings_files
from agent.errors import ConfigError, UsageError
from agent.recipes import recipe_named
from agent.recipes.base import Variant

WHOLE_FOLDER = "*"  # stands for a variant's name where the folder itself is the problem
_NO_BEARING = {"poll", "hook_secret", "forge", "branches", "tags", "publish", "notify", "source"}


@dataclass(frozen=True)
class Variants:
    valid: dict[str, Variant] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)  # the error, by name
    folders: set[Path] = field(default_factory=set)  # where a change may change them

    @property
    def names(self) -> list[str]:
        return sorted({*self.valid, *self.broken} - {WHOLE_FOLDER})

    def select(self, names: tuple[str, ...] = ()) -> list[Variant]:
        """Those variants, or all; an error if any of them cannot be built."""
        relevant = (*names, WHOLE_FOLDER) if names else self.broken
        if problems := [self.broken[name] for name in relevant if name in self.broken]:
            raise ConfigError(problems)
        if unknown := [name for name in names if name not in self.valid]:
            known = ", ".join(self.names)
            raise UsageError(f"There is no variant {unknown[0]!r}. Choose from: {known}.")
        return [self.valid[name] for name in dict.fromkeys(names or self.valid)]


class Catalog:
    def __init__(self) -> None:
        self.projects: dict[str, Variants] = {}
        self._lock = threading.Lock()

    def load(self, project: Project) -> Variants:
        """Read a project's settings again. Blocks."""
        found = _read(project)
        with self._lock:
            owners = {
                name: variant
                for other, variants in self.projects.items()
                for variant in variants.valid.values()
                for name in _published_as(variant)
                if other != project.name
            }
            # Of two that collide, the one that already had those coordinates keeps them.
            before = self.projects.get(project.name, Variants()).valid
            settled = {
                n for n, v in found.valid.items() if n in before and before[n].layout == v.layout
            }
            for name in sorted(found.valid, key=lambda name: name not in settled):
                _claim(found, name, owners)
            self.projects = self.projects | {project.name: found}
        return found


def key_of(variant: Variant) -> str:
    """Changes whenever the configuration asks for another AAR from the same commit."""
    project = variant.project.model_dump(exclude=_NO_BEARING, exclude_defaults=True)
    settings = variant.settings.model_dump(exclude_defaults=True)
    return files.digest(project, settings, variant.ops_config)[:16]


def make_variant(project: Project, name: str, settings: Settings) -> Variant:
    recipe = recipe_named(project.recipe)
    ops_config = read_text(path) if (path := settings.include_ops_by_config) else None
    variant = Variant(project, name, settings, recipe.layout(project, name, settings), ops_config)
    return replace(variant, warnings=tuple(recipe.check(variant)))


def _read(project: Project) -> Variants:
    found, folder = Variants(), project.settings
    if folder is None:  # `package` supplies its variant itself
        return found
    found.folders.add(folder)
    try:
        paths, lack = settings_files(folder), "holds no variant"
    except OSError as error:
        paths, lack = [], str(error.strerror)
    if not paths:
        found.broken[WHOLE_FOLDER] = (
            f"{folder}: {lack}; point `settings` at a folder of *.json files, "
            'the least being a default.json with {"build_params": []}'
        )
    for path in paths:
        try:
            found.valid[path.stem] = _read_one(project, path, found.folders)
        except ConfigError as error:
            lines = (p if p.startswith(str(path)) else f"{path}: {p}" for p in error.problems)
            found.broken[path.stem] = "\n".join(lines)
    return found


def _read_one(project: Project, path: Path, folders: set[Path]) -> Variant:
    if not is_name(path.stem):
        raise ConfigError([f"rename the file; for a variant's name, {NAME_ADVICE}"])
    settings, warnings = load_settings(path)
    folders.add(path.resolve().parent)
    if settings.include_ops_by_config:
        folders.add(settings.include_ops_by_config.parent)
    variant = make_variant(project, path.stem, settings)
    return replace(variant, warnings=(*warnings, *(f"{path}: {w}" for w in variant.warnings)))


def _published_as(variant: Variant) -> list[str]:
    name = f"{variant.layout.group}:{variant.layout.artifact}"
    return [name, f"{name}-desktop"] if variant.project.desktop else [name]


def _claim(found: Variants, name: str, owners: dict[str, Variant]) -> None:
    variant = found.valid[name]
    for coordinates in _published_as(variant):
        if owner := owners.get(coordinates):
            del found.valid[name]
            found.broken[name] = (
                f"{_described(variant)}: artifact_id: the coordinates {coordinates} are those of "
                f"{_described(owner)} too; give one of them its own artifact_id"
            )
            return
    owners |= dict.fromkeys(_published_as(variant), variant)


def _described(variant: Variant) -> str:
    return f"{variant.project.settings}/{variant.name}.json (project {variant.project.name})"
