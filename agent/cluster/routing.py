"""Which task queue an ABI waits in, and which queues a worker polls."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from agent import __version__
from agent.errors import BuildError, ConfigError, UsageError
from agent.recipes import rust, toolchain
from agent.recipes.cargo import CargoRecipe
from agent.recipes.ndk_build import NdkBuildRecipe
from agent.recipes.onnxruntime import upstream
from agent.recipes.onnxruntime.recipe import OnnxRuntimeRecipe
from agent.recipes.request import AbiRequest

ANY = "any"


@dataclass(frozen=True)
class Needs:
    ndk: str | None = None  # a version, or ANY
    qnn: str | None = None  # a version, or ANY
    cargo: bool = False

    @classmethod
    def of(cls, request: AbiRequest) -> Self:
        """Blocks. Where the daemon lacks the NDK's folder, its name is taken for the version."""
        ndk = toolchain.ndk_version(request.ndk) if request.ndk and request.is_android else None
        recipe = request.recipe
        if isinstance(recipe, NdkBuildRecipe | CargoRecipe):
            ndk = ndk or (ANY if request.is_android else None)
            return cls(ndk, cargo=isinstance(recipe, CargoRecipe))
        if not (
            isinstance(recipe, OnnxRuntimeRecipe)
            and request.is_android
            and upstream.uses_qnn(request.params)
        ):
            return cls(ndk)
        try:  # the POM names the runtime of the daemon's SDK, so the build must use the same
            return cls(ndk, upstream.qnn_runtime(upstream.find_qnn(recipe.qnn)).version)
        except ConfigError:
            return cls(ndk, ANY)

    def queue(self, fleet: str) -> str:
        """Our version is a need like the others: both sides must mean the same by a request."""
        parts = [fleet, __version__, self.ndk and f"ndk-{self.ndk}", self.qnn and f"qnn-{self.qnn}"]
        return "/".join(part for part in (*parts, self.cargo and "cargo") if part)

    def describe(self, fleet: str) -> str:
        qnn = "a QNN SDK" if self.qnn == ANY else f"QNN SDK {self.qnn}"
        ndk = "an NDK" if self.ndk == ANY else f"NDK {self.ndk}"
        having = (self.ndk and ndk, self.qnn and qnn, self.cargo and "cargo")
        wanted = " and ".join(thing for thing in having if thing)
        return f"a worker {f'with {wanted} ' if wanted else ''}(task queue {self.queue(fleet)})"


def own_queue(fleet: str, worker: str) -> str:
    return f"{fleet}/{__version__}/worker/{worker}"


@dataclass(frozen=True)
class Equipment:
    """What a worker has."""

    ndks: dict[str, Path]  # by version, the default first
    qnn: Path | None = None
    qnn_version: str | None = None
    cargo: bool = False

    @classmethod
    def find(cls, ndks: Sequence[Path] = (), qnn: Path | None = None) -> Self:
        """What is named, or else what the environment points to. Blocks."""
        if not ndks:
            sdk = toolchain.find_sdk(None)
            places = [toolchain.find_ndk(None, None), *(sorted(sdk.glob("ndk/*")) if sdk else ())]
            ndks = [p for p in places if p and (p / toolchain.NDK_TOOLCHAIN_FILE).is_file()]
        by_version: dict[str, Path] = {}
        cargo = rust.find_cargo() is not None
        try:
            for ndk in ndks:
                by_version.setdefault(toolchain.ndk_version(ndk), toolchain.checked_ndk(ndk))
            if not (qnn or os.environ.get("QNN_HOME")):
                return cls(by_version, cargo=cargo)
            qnn = upstream.find_qnn(qnn)
            return cls(by_version, qnn, upstream.qnn_runtime(qnn).version, cargo)
        except BuildError as error:
            raise UsageError(str(error)) from None

    def offers(self, fleet: str) -> dict[str, Needs]:
        """All the needs that it meets, by their queues."""
        with_qnn = (None, ANY, self.qnn_version) if self.qnn else (None,)
        versions = (None, *self.ndks)
        any_ndk = (ANY,) if self.ndks else ()
        met = [Needs(ndk, qnn) for ndk in versions for qnn in with_qnn] + [*map(Needs, any_ndk)]
        met += [Needs(ndk, cargo=True) for ndk in (*versions, *any_ndk) if self.cargo]
        return {needs.queue(fleet): needs for needs in met}

    def adapt(self, request: AbiRequest, needs: Needs) -> AbiRequest:
        """The request, with this machine's paths in place of the daemon's. Blocks."""
        default = next(iter(self.ndks.values()), None) if request.is_android else None
        recipe = request.recipe
        if isinstance(recipe, OnnxRuntimeRecipe):
            recipe = recipe.model_copy(update={"qnn": self.qnn if needs.qnn else None})
        return replace(
            request,
            ndk=self.ndks[needs.ndk] if needs.ndk and needs.ndk != ANY else default,
            sdk=request.sdk if request.sdk and request.sdk.is_dir() else None,
            recipe=recipe,
        )
