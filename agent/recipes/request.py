"""What a run asks of whoever builds an ABI. A request travels as JSON, and holds no secret."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Protocol

from pydantic import PlainSerializer, PlainValidator

from agent import recipes
from agent.config.root import Limits
from agent.model import ABIS, GRADLE, AbiResult, Blob, Isolation, NoInputs, PinnedSource
from agent.process.output import BuildLog
from agent.recipes.base import Recipe
from agent.store.cache import Cache
from agent.store.folder import StateFolder


def _as_json(recipe: Recipe) -> tuple[str, Any]:
    return recipe.name, recipe.model_dump(mode="json")


def _from_json(value: Any) -> Recipe:
    return value if isinstance(value, Recipe) else recipes.RECIPES[value[0]](**value[1])


@dataclass(frozen=True, kw_only=True)
class NativeBuild:
    """What the configuration asks for, whatever the commit."""

    abi: str  # or a target such as linux-x64, or a recipe's `sole_target`
    recipe: Annotated[Recipe, PlainValidator(_from_json), PlainSerializer(_as_json)]
    params: tuple[str, ...] = ()
    module: str | None = None
    config: str = "Release"
    min_sdk: int = 24
    ops_config: str | None = None  # the text itself
    env: tuple[str, ...] = ()  # names; the values are the building machine's
    compiler_cache: bool = True
    keep_unstripped: bool = False  # the result then has each library as it was linked, too
    # Paths on the building machine; without them it looks in the usual places.
    ndk: Path | None = None
    sdk: Path | None = None
    toolchain_file: Path | None = None

    @property
    def is_android(self) -> bool:
        return self.abi in (*ABIS, GRADLE)


@dataclass(frozen=True, kw_only=True)
class AbiRequest(NativeBuild):
    run_id: int
    attempt: int = 1
    project: str
    variant: str
    version: str = ""  # only for a `sole_target`, since it is no part of the fingerprint
    branch: str | None = None  # whose build folder it prefers; no part of the fingerprint either

    pinned: PinnedSource
    inputs: str  # a hash of the commit's files that a native build may read
    surroundings: str = ""  # of what among them can change an object file unseen
    no_inputs: NoInputs = field(default_factory=NoInputs)
    version_id: str | None = None  # of the version file's content
    jni_headers: dict[str, Blob] | None = None
    # The dependencies' AARs that hold a prefab package, by coordinates.
    prefab: dict[str, Blob] = field(default_factory=dict)

    build_dir: Path | None = None  # in place of the workspace's own
    in_place: Path | None = None  # the user's own tree, in place of a private checkout
    isolation: Isolation | None = None  # without it, there is no sandbox
    pull_request: int | None = None
    download_hosts: tuple[str, ...] | None = None  # the only ones that the agent may ask for it
    own_ccache: bool = False  # the project's, which its sandboxes can be shown
    clean: bool = False
    is_tag: bool = False  # then it is clean by rule, and not because someone distrusts the folders
    release: bool = False  # a recipe that can write the commit into the libraries has to
    oom_retries: int = 0  # each attempt that ran out of memory halves the jobs
    expected_seconds: float = 0
    limits: Limits = field(default_factory=Limits)

    def workspace_in(self, state: StateFolder) -> Path:
        return state.workspace(self.project, self.variant, self.abi, self.pull_request)

    def view_of(self, cache: Cache) -> Cache:
        return cache.for_run(self.project, self.pull_request)


class Observer(Protocol):
    """Follows one attempt. A cache hit neither waits nor starts."""

    log: BuildLog

    def waiting(self, reason: str) -> None:
        """`reason` continues "waiting for"."""

    def started(self, worker: str | None = None) -> None: ...

    def warn(self, warning: str) -> None: ...


class Executor(Protocol):
    """This machine, or a cluster."""

    async def build(self, request: AbiRequest, observer: Observer) -> AbiResult:
        """One attempt, whose files end up in this machine's cache. Cancelling stops the build.

        Raises `TransientBuildError` when another attempt may succeed. After a restart, an
        attempt that was under way is asked for again, under the same number.
        """
