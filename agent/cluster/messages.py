"""What a daemon and its workers say to each other."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, field_validator

from agent.config.fields import Model
from agent.errors import BuildError, OutOfMemory, TransientBuildError
from agent.model import AbiResult, Blob
from agent.recipes.request import AbiRequest

SHA256 = "[0-9a-f]{64}"
LOG_CHUNK = 512 * 1024  # below the 1 MiB that aiohttp and nginx allow a body by default

# Through Temporal, whose history keeps them: small, and with nothing of a build's own text.


@dataclass(frozen=True)
class Call:
    """The activity's argument."""

    daemon: str  # its URL
    job: str
    queue: str  # says what the worker must have
    patience: float = 0  # how long a full worker may wait for a slot before it declines


@dataclass(frozen=True)
class Dispatch:
    """The workflow's argument."""

    call: Call
    warm_queue: str | None
    warm_wait: float
    worker_timeout: float
    timeout: float


@dataclass(frozen=True)
class Answer:
    """The result of both. How the build went is in the `Report`."""

    declined: bool = False
    problem: str | None = None  # why there is no report
    unreachable: bool = False  # the problem is that the daemon never answered
    worker: str | None = None


# Over HTTP.


class Order(Model):
    request: AbiRequest
    tags: dict[str, str]  # the mirror's, by full ref name


def blobs_of(request: AbiRequest) -> list[Blob]:
    """The files that a worker may fetch for it."""
    return [*(request.jni_headers or {}).values(), *request.prefab.values()]


class StatusUpdate(Model):
    """The query of a request whose body is the next piece of the log."""

    worker: str = Field(max_length=100)
    stream: str = Field(max_length=100)  # names this log, in which the piece is at `offset`
    offset: int = Field(ge=0)
    waiting_for: str = Field(default="", max_length=300)
    started: bool = False


class Report(Model):
    """How an attempt ended: with a result, or else with an error."""

    result: AbiResult | None = None
    fingerprint: Annotated[str, Field(pattern=f"^{SHA256}$")] | None = None  # if reusable
    error: str = ""
    line: str = ""  # of the log, which the error quotes as the cause
    transient: bool = False
    out_of_memory: bool = False
    worker_at_fault: bool = False

    @field_validator("result")
    @classmethod
    def _names_only_files(cls, result: AbiResult | None) -> AbiResult | None:
        """The daemon makes paths of these names and hashes."""
        if result:
            for name in (*result.libraries, *result.debug, *result.executables, *result.headers):
                if {"", ".", ".."} & set(name.split("/")) or "\0" in name:
                    raise ValueError(f"{name!r} is no relative path")
            if not all(re.fullmatch(SHA256, blob.sha256) for blob in result.blobs()):
                raise ValueError("a file is not named by its SHA-256")
        return result

    def outcome(self) -> AbiResult:
        if self.result:
            return self.result
        transient = OutOfMemory if self.out_of_memory else TransientBuildError
        error = (transient if self.transient else BuildError)(self.error)
        error.line = self.line
        raise error
