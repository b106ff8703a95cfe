"""Resolves a run once. Nothing after this parses a ref, or asks who started the run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from agent.config.pom import Dependency, Pom
from agent.errors import PackageError
from agent.model import Coordinates, NamedPath, named
from agent.package.formats import Format
from agent.package.parts.base import Identity, Part
from agent.package.parts.dependencies import Dependencies
from agent.plan.policy import RunPolicy, policy_for, version_for
from agent.plan.variants import Variant
from agent.recipes.base import Planning
from agent.recipes.request import NativeBuild
from agent.recipes.toolchain import find_ndk, find_sdk, is_in_source
from agent.source.project import Revision
from agent.source.tree import SYMLINK, Listing
from agent.verify.policy import Allowance, Policy


@dataclass(frozen=True, kw_only=True)
class PublicationPlan:
    identity: Identity
    suffix: str
    extension: str
    pom: Pom
    dependencies: tuple[Dependency, ...]
    native: tuple[NativeBuild, ...]
    parts: tuple[Part, ...]


@dataclass(frozen=True, kw_only=True)
class Plan:
    policy: RunPolicy
    publications: tuple[PublicationPlan, ...]  # the AAR first
    gate: Policy
    check_command: tuple[str, ...]
    warnings: tuple[str, ...]
    problems: tuple[str, ...]  # any of these fails a run; `check` shows them all

    @property
    def native(self) -> list[NativeBuild]:
        return [build for publication in self.publications for build in publication.native]

    @property
    def has_downloads(self) -> bool:
        aar = self.publications[0]
        resolving = (p for p in aar.parts if isinstance(p, Dependencies) and p.repositories)
        return bool(aar.dependencies) and any(resolving)

    @property
    def parts(self) -> list[Part]:
        return [part for publication in self.publications for part in publication.parts]


def plan(variant: Variant, revision: Revision, files: Listing, version_text: bytes | None) -> Plan:
    """`version_text` is the version file's content, where the commit has that file. Blocks."""
    project, warnings, problems = variant.project, list[str](), list[str]()
    try:
        version = version_for(variant, revision, version_text)
    except PackageError as error:
        version = "0"
        problems.append(str(error))

    def publication(kind: Format) -> PublicationPlan:
        is_aar, settings = kind.extension == "aar", variant.settings
        usable = tuple(each for each in project.dependencies if each.type != "aar")
        dependencies = variant.dependencies if is_aar else usable
        planning = Planning(
            project=project,
            settings=settings,
            is_aar=is_aar,
            dependencies=dependencies,
            holds=files.holds,
            warn=warnings.append,
        )
        try:
            parts = variant.recipe.parts(kind.parts, planning)
            if module := project.module:
                parts = tuple(part.within(module, files.holds) for part in parts)
        except PackageError as error:
            parts = ()
            problems.append(str(error))
        coordinates = Coordinates(variant.group, variant.artifact + kind.suffix, version)
        levels = settings.android_min_sdk_version, settings.android_target_sdk_version
        return PublicationPlan(
            identity=Identity(
                *(coordinates, variant.namespace, *levels),
                sdk=find_sdk(project.sdk),
                is_debug=settings.config == "Debug",
            ),
            suffix=kind.suffix,
            extension=kind.extension,
            pom=variant.pom,
            dependencies=dependencies,
            native=tuple(variant.native_builds(kind)),
            parts=parts,
        )

    if project.module and (link := _link_in_the_way(project.module, files)):
        problems.append(
            f"{link} is a link, so the folders of `module` cannot be found. Name the real folder "
            "in `module`, or set `java`, `manifest`, `res` and the others in its place."
        )
    publications = tuple(map(publication, variant.formats))
    paths = [
        *named("module", "folder", project.module),
        *named("license_files", "file", *project.license_files or ()),
        *variant.recipe.paths(),
        *named("check_command", "program", *filter(is_in_source, project.check_command[:1])),
        *(path for each in publications for part in each.parts for path in part.paths()),
    ]
    if revision.main and variant.version_file and version_text is None:
        lack = f"The source has no {variant.version_file}. Add it, or set `version`."
        problems.append(files.why_absent(variant.version_file) or lack)
    return Plan(
        policy=policy_for(project, revision, publications[0].identity.coordinates),
        publications=publications,
        gate=_gate_policy(variant),
        check_command=project.check_command,
        warnings=tuple(warnings),
        problems=(*_path_problems(paths, files), *problems),
    )


def _gate_policy(variant: Variant) -> Policy:
    project = variant.project
    ndk = find_ndk(project.ndk, project.sdk)
    return Policy(
        strict=True,
        own=True,
        allow=tuple(Allowance(a.rule, a.path, a.symbol) for a in project.allow),
        ndk=ndk if ndk and ndk.is_dir() else None,
        sdk=find_sdk(project.sdk),
        size_budget=project.size_budget,
    )


def _path_problems(paths: Iterable[NamedPath], files: Listing) -> Iterator[str]:
    for each in dict.fromkeys(paths):
        path = each.path
        if each.kind == "optional" or files.hides(path):
            continue
        if not files.holds(path):
            lack = f"The source has no {path}. Add it, or correct `{each.key}`."
            yield files.why_absent(path) or lack
        elif (path in files.entries) == (each.kind == "folder"):
            yield f"`{each.key}` names {path}, which is no {each.kind}. Correct it."
        elif each.kind == "program" and not files.is_executable(path):
            yield f"{path} is not executable. Run `chmod +x` on it, and commit that."


def _link_in_the_way(module: str, files: Listing) -> str | None:
    below = (PurePosixPath(module, "src", name) for name in ("main", "release"))
    steps = (str(step) for path in below for step in (path, *path.parents))
    return next((step for step in steps if files.entries.get(step, "").startswith(SYMLINK)), None)
