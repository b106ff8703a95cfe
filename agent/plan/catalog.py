"""The variants of all projects: those that can be built, and what is wrong with the others."""

import threading
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from agent.config.fields import NAME_ADVICE, is_name
from agent.config.problems import Reader, read_text
from agent.config.project import Project
from agent.config.settings import load_settings, settings_files
from agent.errors import ConfigError, UsageError
from agent.files import digest
from agent.plan.variants import Variant, make_variant

WHOLE_FOLDER = "*"  # stands for a variant's name where the folder itself is the problem


@dataclass(frozen=True)
class Order:
    """What the queue needs to know of a variant."""

    project: str
    variant: str
    key: str
    equal_keys: Collection[str] = ()
    abis: tuple[str, ...] = ()
    own_settings: bool = False

    @classmethod
    def of(cls, variant: Variant, *, own_settings: bool = False) -> Self:
        names, abis = (variant.project.name, variant.name), variant.abis
        return cls(*names, variant.key, variant.equal_keys, abis, own_settings)


@dataclass(frozen=True)
class Variants:
    valid: dict[str, Variant] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)  # the error, by name
    folders: set[Path] = field(default_factory=set)  # where a change may change them
    are_committed: bool = False  # read from a commit, and not from the folder

    @property
    def names(self) -> list[str]:
        return sorted({*self.valid, *self.broken} - {WHOLE_FOLDER})

    def orders(self, project: str) -> list[Order]:
        """A commit's broken settings will never be mended, so they get a run, which says so."""
        broken = self.broken.items() if self.are_committed else ()
        return [
            *(Order.of(each, own_settings=self.are_committed) for each in self.valid.values()),
            *(
                Order(project, name, digest(why), own_settings=True)
                for name, why in broken
                if is_name(name)
            ),
        ]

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
            self.settle_coordinates(project, found)
            self.projects = self.projects | {project.name: found}
        return found

    def settle_coordinates(self, project: Project, found: Variants) -> None:
        """Of two variants that collide, the one that already had those coordinates keeps them."""
        owners = {
            name: variant
            for other, variants in self.projects.items()
            for variant in variants.valid.values()
            for name in _published_as(variant)
            if other != project.name
        }
        before = self.projects.get(project.name, Variants()).valid
        had = {name: _published_as(variant) for name, variant in before.items()}
        settled = {n for n, v in found.valid.items() if had.get(n) == _published_as(v)}
        for name in sorted(found.valid, key=lambda name: name not in settled):
            _claim(found, name, owners)


def _read(project: Project) -> Variants:
    folder = project.settings
    assert folder
    try:
        paths, lack = settings_files(folder), "holds no variant"
    except OSError as error:
        paths, lack = [], str(error.strerror)
    found = read_variants(project, paths)
    found.folders.add(folder)
    if not paths:
        found.broken[WHOLE_FOLDER] = (
            f"{folder}: {lack}; point `settings` at a folder of *.json files, "
            'the least being a default.json with {"build_params": []}'
        )
    return found


def read_variants(project: Project, paths: Iterable[Path], read: Reader = read_text) -> Variants:
    """Blocks."""
    found = Variants()
    for path in paths:
        try:
            found.valid[path.stem] = _read_one(project, path, found.folders, read)
        except ConfigError as error:
            lines = (p if p.startswith(str(path)) else f"{path}: {p}" for p in error.problems)
            found.broken[path.stem] = "\n".join(lines)
    return found


def _read_one(project: Project, path: Path, folders: set[Path], read: Reader) -> Variant:
    if not is_name(path.stem):
        raise ConfigError([f"rename the file; for a variant's name, {NAME_ADVICE}"])
    settings, warnings = load_settings(path, read)
    folders.add(path.resolve().parent)
    if settings.include_ops_by_config:
        folders.add(settings.include_ops_by_config.parent)
    variant = make_variant(project, path.stem, settings, read)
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
