"""What follows from the kind of ref that a run builds: its version, and where it may go."""

import re
from dataclasses import dataclass

from agent import files
from agent.config.project import VERSION_PATTERN, Project
from agent.config.publish import Target
from agent.errors import PackageError
from agent.model import Coordinates, Isolation, pull_request_of
from agent.plan.variants import Variant
from agent.source.origin import TAGS
from agent.source.project import Revision


@dataclass(frozen=True)
class RunPolicy:
    targets: tuple[Target, ...]  # beside the embedded repository
    # Names of the AARs to compare with, the best first. With none, it is compared with the
    # release before it.
    baselines: tuple[str, ...]
    isolation: Isolation | None = None
    is_remembered: bool = True  # whether its AAR becomes the first of those


def policy_for(project: Project, revision: Revision, coordinates: Coordinates) -> RunPolicy:
    """Uncommitted edits and pull requests reach only the embedded repository."""
    main, isolation = f"{coordinates.group}:{coordinates.artifact}", isolation_of(project)
    if revision.pull_request:
        untrusted = Isolation(project.network, project.sandbox_paths, trusted=False)
        return RunPolicy((), (main,), untrusted, is_remembered=False)
    targets = (
        () if revision.uncommitted else tuple(t for t in project.publish if t.accepts(coordinates))
    )
    if revision.ref.startswith(TAGS):
        return RunPolicy(targets, (), isolation)
    is_branch = coordinates.is_snapshot and not revision.main
    return RunPolicy(targets, (str(coordinates), main) if is_branch else (main,), isolation)


def isolation_of(project: Project) -> Isolation | None:
    """That of its branches and tags."""
    return Isolation(project.network, project.sandbox_paths) if project.sandbox else None


def version_for(variant: Variant, revision: Revision, version_text: bytes | None) -> str:
    if variant.fixed_version:
        return variant.fixed_version
    upcoming = variant.project.version or ""
    if revision.main and variant.version_file and version_text is not None:
        upcoming = checked(files.decode(version_text, "replace").strip(), variant.version_file)
    return version_of(revision.ref, revision.main, upcoming, variant.project.tag_prefix)


def version_of(ref: str, main: bool, upcoming: str, tag_prefix: str | None = None) -> str:
    """`upcoming` is the version that the source names, which only the main branch uses."""
    if ref.startswith("refs/tags/"):
        tag = ref.removeprefix("refs/tags/")
        version = checked(
            without_prefix(tag, tag_prefix),
            f"The tag {tag}, less `tag_prefix`," if tag_prefix else f"The tag {tag}",
        )
        if version.upper().endswith("SNAPSHOT"):
            raise PackageError(f"The tag {tag} names a snapshot. Tag a release, such as v1.2.3.")
        return version
    if number := pull_request_of(ref):
        return f"pr-{number}-SNAPSHOT"
    if main:
        return f"{upcoming.removesuffix('-SNAPSHOT')}-SNAPSHOT"
    return f"branch-{slug(ref.removeprefix('refs/heads/'))}-SNAPSHOT"


def without_prefix(tag: str, prefix: str | None) -> str:
    if prefix is not None and tag.startswith(prefix):
        return tag.removeprefix(prefix)
    return re.sub(r"^v(?=\d)", "", tag)


def checked(version: str, origin: str) -> str:
    if not re.fullmatch(VERSION_PATTERN, version, re.ASCII):
        raise PackageError(
            f"{origin} gives the version {version[:100]!r}, which Maven cannot take. "
            "Use a form such as 1.2.3 or 1.2.3-rc.1."
        )
    return version


def slug(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9._-]+", "-", name)[:60].strip("-.")
    return name if plain == name else f"{plain}-{files.digest(name)[:7]}".lstrip("-")
