"""A project with one settings file, as that was when it was read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from agent import files
from agent.config.pom import Dependency, Pom
from agent.config.problems import Reader, read_text
from agent.config.project import Project
from agent.config.settings import Settings
from agent.package.formats import Format, formats_of
from agent.recipes import RECIPES
from agent.recipes.base import Conventions, Recipe
from agent.recipes.request import NativeBuild


@dataclass(frozen=True)
class Variant:
    project: Project
    name: str
    settings: Settings
    ops_config: str | None
    recipe: Recipe
    conventions: Conventions
    warnings: tuple[str, ...] = ()
    fixed_version: str | None = None  # published whatever the ref

    @cached_property
    def key(self) -> str:
        """Changes whenever the configuration asks for another AAR from the same commit."""
        return self._key({})

    @cached_property
    def equal_keys(self) -> set[str]:
        """With the one that release 0.1 stored, in which `ssh_key` counted."""
        return {self.key, self._key({"ssh_key": key} if (key := self.project.ssh_key) else {})}

    def _key(self, more: dict[str, object]) -> str:
        project, settings = (
            m.model_dump(exclude_defaults=True) for m in (self.project, self.settings)
        )
        return files.digest(project | more, settings, self.ops_config)[:16]

    @property
    def group(self) -> str:
        return self.project.group or self.recipe.default_group or ""

    @property
    def artifact(self) -> str:
        suffix = "" if self.name == "default" else f"-{self.name}"
        return self.settings.artifact_id or self._stem + suffix

    @property
    def namespace(self) -> str:
        derived = re.sub(r"(^|\.)(?=\d)", r"\1_", f"{self.group}.{self._stem}".replace("-", "_"))
        return self.project.namespace or self.conventions.namespace or derived

    @property
    def _stem(self) -> str:
        return self.project.artifact or self.conventions.artifact or self.project.name

    @property
    def version_file(self) -> str | None:
        return None if self.project.version else self.project.version_file or "VERSION_NUMBER"

    @property
    def pom(self) -> Pom:
        own = self.project.pom or Pom()
        return self.conventions.pom.model_copy(
            update={k: getattr(own, k) for k in own.model_fields_set}
        )

    @property
    def dependencies(self) -> tuple[Dependency, ...]:
        return (*self.project.dependencies, *self.conventions.dependencies)

    @property
    def jni_headers(self) -> bool:
        return self.project.jni_headers or self.conventions.jni_headers

    @property
    def abis(self) -> tuple[str, ...]:
        """The builds that the AAR needs."""
        return (sole,) if (sole := self.recipe.sole_target) else self.settings.build_abis

    @cached_property
    def formats(self) -> list[Format]:
        return list(formats_of(self.project, self.abis))

    @property
    def targets(self) -> list[str]:
        return [target for kind in self.formats for target in kind.targets]

    def native_builds(self, kind: Format) -> Iterator[NativeBuild]:
        for target, toolchain_file in kind.targets.items():
            yield NativeBuild(
                abi=target,
                recipe=self.recipe,
                params=self.settings.build_params,
                module=self.project.module,
                config=self.settings.config,
                min_sdk=self.settings.android_min_sdk_version,
                ops_config=self.ops_config,
                env=self.project.env,
                compiler_cache=self.project.compiler_cache,
                keep_unstripped=any(part.needs_symbols for part in kind.parts),
                ndk=self.project.ndk,
                sdk=self.project.sdk,
                toolchain_file=toolchain_file,
            )


def make_variant(
    project: Project, name: str, settings: Settings, read: Reader = read_text
) -> Variant:
    """Raises `ConfigError` for settings that cannot work. Blocks."""
    recipe = RECIPES[project.recipe].of(project)
    ops_config = read(path) if (path := settings.include_ops_by_config) else None
    conventions = recipe.conventions(project, settings, ops_config)
    return Variant(
        project, name, settings, ops_config, recipe, conventions, (*conventions.warnings,)
    )
