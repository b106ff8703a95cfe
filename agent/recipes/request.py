"""All that one attempt at one ABI needs to know. It can travel as JSON, and holds no secret."""

from dataclasses import dataclass
from pathlib import Path

from agent.model import ABIS, Blob, Snapshot


@dataclass(frozen=True, kw_only=True)
class AbiRequest:
    run_id: int
    attempt: int = 1
    project: str
    variant: str
    abi: str  # or a desktop target

    snapshot: Snapshot
    inputs: str  # a hash of the snapshot's files that a native build may read
    input_names: str = ""  # of their paths alone
    version_id: str | None = None  # of the version file's content
    jni_headers: dict[str, Blob] | None = None

    recipe: str
    command: tuple[str, ...] = ()
    cmake_dir: str = "."
    params: tuple[str, ...] = ()
    config: str = "Release"
    min_sdk: int = 24
    ops_config: str | None = None  # the text itself
    ops_path: Path | None = None  # the user's own file with that text, which `package` hands on
    upstream_build: bool = False
    packager: str = "auto"
    release: bool = False  # a recipe that can write the commit into the libraries has to
    env: tuple[str, ...] = ()  # names; the values are the building machine's

    # Paths on the building machine; without them it looks in the usual places.
    ndk: Path | None = None
    sdk: Path | None = None
    qnn: Path | None = None
    toolchain_file: Path | None = None
    build_dir: Path | None = None
    in_place: Path | None = None  # the user's own tree, in place of a private checkout

    clean: bool = False
    compiler_cache: bool = True
    halvings: int = 0  # of the jobs: one for each attempt that ran out of memory
    expected_seconds: float = 0
    timeout: float = 6 * 3600
    silence: float = 3600
    grace: float = 5

    @property
    def is_android(self) -> bool:
        return self.abi in ABIS
