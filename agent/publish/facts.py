"""What the provenance and the bill of materials say about a publication. All of it is public."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote, urlencode, urlsplit

from agent import redact
from agent.model import Coordinates

_SCP_FORM = re.compile(r"(?:[^/@:]+@)?([^/@:]+):(?!//)/?(.+)")


@dataclass(frozen=True, kw_only=True)
class SourceFacts:
    url: str | None  # from `public_url`
    ref: str
    commit: str
    uncommitted: bool = False  # the commit exists only in the agent's mirror
    submodules: Mapping[str, str]  # commits by path


@dataclass(frozen=True)
class NativeLibrary:
    path: str  # in the AAR or the JAR
    sha256: str | None
    build_id: str | None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def abi(self) -> str:
        return self.path.rpartition("/")[0].rpartition("/")[2]


@dataclass(frozen=True)
class UsedDependency:
    group: str
    artifact: str
    version: str | None  # as it was resolved, or else as the POM has it
    purl: str
    is_direct: bool
    scope: str | None = None
    sha256: str | None = None  # where it was downloaded


@dataclass(frozen=True, order=True)
class Tool:
    name: str
    version: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


@dataclass(frozen=True, kw_only=True)
class Facts:
    coordinates: Coordinates
    source: SourceFacts
    parameters: Mapping[str, object]
    files: Mapping[str, str]  # SHA-256s by file name, the main file first
    purl: str
    licenses: Mapping[str, str | None]  # URLs by name
    libraries: tuple[NativeLibrary, ...]
    dependencies: tuple[UsedDependency, ...]
    tools: tuple[Tool, ...]


def purl(group: str, artifact: str, version: str | None, **qualifiers: str | None) -> str:
    """The package URL of a Maven artifact. A range of versions has no place in one."""
    is_exact = version and not version.startswith(("[", "("))
    at = f"@{quote(version or '', safe='')}" if is_exact else ""
    query = urlencode(sorted((k, v) for k, v in qualifiers.items() if v and v != "jar"))
    return f"pkg:maven/{quote(group)}/{quote(artifact)}{at}" + (f"?{query}" if query else "")


def public_url(address: str) -> str | None:
    """A repository's address without user, password or query. None for a folder, and in doubt."""
    if scp := _SCP_FORM.fullmatch(address):
        address = f"ssh://{scp[1]}/{scp[2]}"
    try:
        parts = urlsplit(address)
        if not parts.hostname or parts.scheme == "file":
            return None
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        host = host.encode("idna").decode() + (f":{parts.port}" if parts.port else "")
    except ValueError:
        return None
    if "@" in parts.path + parts.query + parts.fragment:  # after a password with a /, ? or #
        return None
    url = f"{parts.scheme}://{host}{quote(parts.path, '/%+:', errors='replace')}"
    return None if redact.reveals_secret(url) else url


def as_json(document: object) -> bytes:
    """Keys without a value are left out, since neither schema allows a null."""

    def pruned(value: object) -> object:
        if isinstance(value, Mapping):
            return {k: pruned(v) for k, v in value.items() if v not in (None, "", [], {})}
        return [pruned(each) for each in value] if isinstance(value, list) else value

    return f"{json.dumps(pruned(document), indent=2)}\n".encode()
