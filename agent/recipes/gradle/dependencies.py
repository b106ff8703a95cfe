"""Turns a Gradle variant's dependencies into those of a POM."""

import re
from collections.abc import Sequence

from pydantic import ValidationError

from agent.config.pom import Dependency
from agent.errors import PackageError
from agent.model import Coordinates
from agent.recipes.gradle.report import Declared

_MAVEN_VERSIONS = {"latest.release": "RELEASE", "latest.integration": "LATEST"}


def for_pom(
    declared: Sequence[Declared], own: Sequence[Dependency], ours: Coordinates
) -> tuple[list[Dependency], list[str]]:
    """The dependencies that the project's `own` do not replace, and warnings."""
    found: dict[tuple[str | None, ...], Dependency] = {}
    warnings = []
    for each in (each for each in declared if not any(_replaces(one, each) for one in own)):
        dependency = _converted(each, ours)
        key = (dependency.group, dependency.artifact, dependency.type, dependency.classifier)
        # One that is both `api` and `implementation` is listed as `compile` first.
        if found.setdefault(key, dependency) is dependency and each.project:
            warnings.append(
                f"The POM names the module {each.project} as {dependency}, which this run does "
                "not publish. Publish it from a project of its own, or name it in `dependencies`."
            )
    has_bom = any(each.is_bom for each in (*own, *found.values()))
    for dependency in found.values():
        if not (dependency.version or has_bom):
            raise PackageError(
                f"Gradle has no version for {dependency}, so no app could resolve the POM. "
                "Give it one in the module, or in `dependencies`."
            )
    return list(found.values()), warnings


def _replaces(own: Dependency, declared: Declared) -> bool:
    """A module's group may be only our guess, so its artifact id is enough."""
    is_in_group = own.group == declared.group or declared.project is not None
    return is_in_group and own.artifact == declared.artifact


def _converted(declared: Declared, ours: Coordinates) -> Dependency:
    fields = declared.model_dump(exclude={"project"})
    fields["version"] = _maven_version(declared.version) if declared.version else None
    if declared.project:
        fields |= {
            "group": declared.group or ours.group,
            "version": declared.version or ours.version,
        }
    try:
        return Dependency(**fields)
    except ValidationError:
        name = f"{declared.group or ''}:{declared.artifact}:{declared.version or ''}"
        raise PackageError(
            f"The module depends on {name}, which a POM cannot name. "
            "Take it from a Maven repository, or make it `compileOnly`."
        ) from None


def _maven_version(version: str) -> str:
    """Gradle may write a range's open ends as in ]1,2[."""
    return _MAVEN_VERSIONS.get(version) or re.sub(r"\[$", ")", re.sub(r"^\]", "(", version))
