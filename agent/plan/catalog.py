"""The variants of all projects: those that can be built, and what is wrong with the others."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from agent.config.fields import NAME_ADVICE, is_name
from agent.config.project import Project
from agent.config.settings import load_settings, settings_files
from agent.errors import ConfigError, UsageError
from agent.plan.variants import Variant, make_variant

WHOLE_FOLDER = "*"  # stands for a variant's name where the folder itself is the problem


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
    def __init__(self, read: Callable[[Project], Variants] | None = None) -> None:
        """By default, variants are read from a project's settings folder."""
        self._read = read or _read
        self.projects: dict[str, Variants] = {}
        self._lock = threading.Lock()

    def load(self, project: Project) -> Variants:
        """Read a project's settings again. Blocks."""
        found = self._read(project)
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
            had = {name: _published_as(variant) for name, variant in before.items()}
            settled = {n for n, v in found.valid.items() if had.get(n) == _published_as(v)}
            for name in sorted(found.valid, key=lambda name: name not in settled):
                _claim(found, name, owners)
            self.projects = self.projects | {project.name: found}
        return found


def _read(project: Project) -> Variants:
    found, folder = Variants(), project.settings
    assert folder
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
    return [f"{variant.group}:{variant.artifact}{kind.suffix}" for kind in variant.formats]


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
