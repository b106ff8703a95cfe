"""The version that a ref publishes."""

import re

from agent import files
from agent.config.project import VERSION_PATTERN
from agent.errors import PackageError


def version_of(ref: str, main: bool, upcoming: str) -> str:
    """`upcoming` is the version that the source names, which only the main branch uses."""
    if ref.startswith("refs/tags/"):
        tag = ref.removeprefix("refs/tags/")
        version = checked(re.sub(r"^v(?=\d)", "", tag), f"The tag {tag}")
        if version.upper().endswith("SNAPSHOT"):
            raise PackageError(f"The tag {tag} names a snapshot. Tag a release, such as v1.2.3.")
        return version
    if main:
        return f"{upcoming.removesuffix('-SNAPSHOT')}-SNAPSHOT"
    return f"branch-{slug(ref.removeprefix('refs/heads/'))}-SNAPSHOT"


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
