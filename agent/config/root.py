"""agent.toml as a whole, and the tables that hold for all projects."""

import ipaddress
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, PositiveInt, SecretStr, ValidationInfo, field_validator

from agent.backoff import Backoff
from agent.config.cluster import Cluster
from agent.config.fields import Duration, HttpUrl, LocalPath, Model, Secret, Size, address, written
from agent.config.project import Project

Timeout = Annotated[Duration, Field(gt=0)]
_OWN_VALUE = "give it a value of its own"


def _is(token: SecretStr | None, text: str) -> bool:
    """A request's header loses the space around a token."""
    return token is not None and token.get_secret_value().strip() == text.strip()


class Server(Model):
    listen: Annotated[str, address("127.0.0.1:8642", lowest_port=0)] = "127.0.0.1:8642"
    """The address of the page, the API and the embedded repository. Port 0 picks a free one."""
    token: Secret | None = None
    """The API token. Default: generated into `<state_dir>/token`."""
    worker_token: Secret | None = None
    """A token that can do only a cluster worker's job."""
    public_url: HttpUrl | None = None
    """Where others reach the daemon, through a proxy. Links in notifications use it."""
    public: bool = False
    """Whether reading needs no token."""
    read_token: Secret | None = None
    """A token that can only read. With it, reading needs a token even on loopback."""

    @field_validator("read_token")
    @classmethod
    def _only_reads(cls, token: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        for key in ("token", "worker_token"):
            if (other := info.data.get(key)) and _is(token, other.get_secret_value()):
                raise ValueError(f"equals {key}, so it could do more than read; {_OWN_VALUE}")
        if token and info.data.get("public"):
            raise ValueError("protects nothing, since `public` lets anyone read; remove one")
        return token

    @property
    def host(self) -> str:
        return self.listen.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.listen.rpartition(":")[2])

    @property
    def on_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


class Limits(Model):
    builds: PositiveInt = 4
    """ABI builds at once, over all projects."""
    jobs: PositiveInt | None = None
    """Compiler jobs over all builds. Default: the cgroup's CPUs, at most one per 2 GiB."""
    timeout: Timeout = written("6h")
    """The longest that one attempt may take."""
    silence: Timeout = written("1h")
    """The longest that one attempt may go without output."""
    grace: Duration = 5
    """The time between TERM and KILL when a build is stopped."""
    log_size: Annotated[Size, Field(ge=1000)] = written("256MiB")
    """The cap on one attempt's log. A longer one keeps its head, its errors and its tail."""
    min_free_disk: Size = written("500MB")
    """A run fails at once when the state folder's disk has less free space."""
    compiler_idle: Duration = written("30m")
    """How long the daemon keeps javac and kotlinc loaded after their last use. 0 keeps neither."""
    build_folders: PositiveInt = 3
    """How many build folders each ABI of a variant may keep, for branches that cannot share one."""


class Retry(Model):
    attempts: PositiveInt = 3
    """Attempts per ABI, the first included."""
    delay: Duration = 5
    """The first back-off. It doubles with each attempt, with jitter."""

    @property
    def backoff(self) -> Backoff:
        return Backoff(self.delay, max(self.delay, 900), jitter=0.5, attempts=self.attempts)


class Retention(Model):
    runs: PositiveInt = 1000
    """How many finished runs keep their record, logs and deliveries."""
    snapshots: PositiveInt = 10
    """How many timestamped snapshots of each version stay in the embedded repository."""
    age: Timeout = written("90d")
    """Older runs, snapshots, cache entries and unused checkouts are removed."""
    logs_size: Size = written("5GB")
    """The most that logs and refused AARs take together."""
    snapshots_size: Size = written("20GB")
    """The most that snapshots take, beyond the newest of each version."""
    cache_size: Size = written("20GB")
    """The most that cached results take."""
    pull_requests: PositiveInt = 10
    """How many of a project's pull requests keep their checkouts and build folders."""


def state_folder(path: Path) -> Path:
    """Raises `ValueError` for a path that serves no recipe. plan/state_path.py knows the rest."""
    if "\n" in str(path):
        raise ValueError(
            f"the path {str(path)!r} has a line break, which git cannot work under; "
            "choose one without it"
        )
    return path


class Config(Model):
    state_dir: Annotated[LocalPath, AfterValidator(state_folder)] = written("state")
    """Holds the database, checkouts, logs, and `maven/`, the embedded repository."""
    server: Server = written({})
    limits: Limits = written({})
    retry: Retry = written({})
    retention: Retention = written({})
    cluster: Cluster | None = None
    projects: tuple[Project, ...] = Field(alias="project")

    @field_validator("server")
    @classmethod
    def _keeps_the_generated_token(cls, server: Server, info: ValidationInfo) -> Server:
        if server.read_token and not server.token and "state_dir" in info.data:
            path = info.data["state_dir"] / "token"
            with suppress(OSError):
                if _is(server.read_token, path.read_text(errors="replace")):
                    raise ValueError(
                        f"read_token equals the token in {path}, so it could do more than read; "
                        + _OWN_VALUE
                    )
        return server

    @field_validator("projects")
    @classmethod
    def _have_distinct_names(cls, projects: tuple[Project, ...]) -> tuple[Project, ...]:
        if not projects:
            raise ValueError("is empty; add a [[project]] table")
        name, count = Counter(project.name for project in projects).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} projects are named {name!r}; give each its own name")
        return projects

    @field_validator("projects")
    @classmethod
    def _lie_outside_the_state(
        cls, projects: tuple[Project, ...], info: ValidationInfo
    ) -> tuple[Project, ...]:
        for project in projects if "state_dir" in info.data else ():
            if project.folder and project.folder.is_relative_to(info.data["state_dir"]):
                raise ValueError(
                    f"state_dir holds the source of {project.name}; give it a folder of its own"
                )
        return projects

    def private_paths(self) -> list[Path]:
        """What no sandbox may see."""
        theirs = (path for project in self.projects for path in project.private_paths())
        key = self.cluster.key_file if self.cluster else None
        return [path for path in (self.state_dir, key, *theirs) if path]

    def project(self, name: str) -> Project | None:
        return next((project for project in self.projects if project.name == name), None)
