"""Confines a command with bubblewrap. Nothing of the machine is there unless it is named."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from agent import files
from agent.config.load import private_paths
from agent.errors import AgentError, BuildError, ToolError
from agent.model import Isolation
from agent.process import installed
from agent.process.failures import NETWORK, Signature

Access = Literal["hidden", "read", "write"]

_APART = (
    *("--unshare-all", "--unshare-user", "--cap-drop", "ALL"),
    *("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"),
    # Even without capabilities root may write there, and core_pattern runs a program outside.
    *("--ro-bind", "/proc/sys", "/proc/sys"),
)
_NO_NETWORK = Signature(
    BuildError,
    "the sandbox has no network",
    NETWORK,
    "Commit what it downloads, or set `network = true`.",
    before=1,
    after=1,
)
_LACKS_SOMETHING = re.compile(
    r"(?i)no such file|not found|could not find|no module named|read-only file|not set"
)
_ADVICE = (
    "It ran in the sandbox, which writes only its own folders. If it needs a file or a variable "
    "from outside, name that in `sandbox_paths` or `env`."
)


@dataclass(frozen=True)
class Sandbox:
    """Every path is the same inside as outside. All methods block."""

    isolation: Isolation
    place: Path  # for its home folder, and a file beside that
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()  # the daemon reads these afterwards
    caches: tuple[Path, ...] = ()  # writable too, by several at once, and never read by the daemon
    # What the last sweep took out, with each link's target. Wider copies of a sandbox share it.
    swept: dict[Path, str | None] = field(default_factory=dict)

    @property
    def home(self) -> Path:
        return self.place / "home"

    @property
    def failures(self) -> tuple[Signature, ...]:
        return () if self.isolation.network else (_NO_NETWORK,)

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        own = {"HOME": str(self.home), "TMPDIR": "/tmp"}
        return {**given, **own, **installed.rust_variables(self.home, self.isolation.network)}

    def command(self, argv: list[str], cwd: Path) -> list[str]:
        if not (bwrap := shutil.which("bwrap")):
            raise ToolError(
                "The sandbox cannot start, because bwrap is not on PATH. Install bubblewrap."
            )
        for folder in (self.home, *self.caches):
            folder.mkdir(parents=True, exist_ok=True)
        # Java and ssh take the home folder from here, and not from HOME.
        user = f"build:x:{os.getuid()}:{os.getgid()}::{self.home}:/bin/sh\n"
        files.write_atomically(passwd := self.place / "passwd", os.fsencode(user))
        # A program in the source may be a link to anywhere, so it makes nothing visible.
        is_given = os.path.isabs(argv[0]) and not self._is_its_own(Path(argv[0]))
        places = installed.places_of(Path(argv[0])) if is_given else []
        program: dict[Path, Access] = dict.fromkeys(places, "read")
        return [
            *(bwrap, *_APART, *(["--share-net"] if self.isolation.network else [])),
            *_mounts(program | self._named),
            *("--ro-bind", str(passwd), "/etc/passwd"),
            *("--remount-ro", "/", "--chdir", str(cwd), "--", *argv),
        ]

    def shows(self, path: Path) -> bool:
        """Whether a command could read this itself, so that reading it for one tells nothing.

        Of the folders that no sweep checks, only the plain files in its home count.
        """
        real = Path(os.path.realpath(path))
        if real.is_relative_to(self.home.resolve()):
            return real.is_file()
        is_in_a_cache = any(real.is_relative_to(cache.resolve()) for cache in self.caches)
        return not is_in_a_cache and _access_to(str(real), self._real) != "hidden"

    def with_advice(self, error: BuildError) -> BuildError:
        """For a failure that the sandbox may have caused."""
        if _LACKS_SOMETHING.search(str(error)):
            error.args = (f"{error}\n{_ADVICE}",)
        return error

    def failure_to_start(self, output: str) -> AgentError | None:
        if not (said := re.match(r"bwrap: (.*)", output)):
            return None
        if said[1].startswith("execvp "):
            return BuildError(
                f"The sandbox cannot run {said[1].removeprefix('execvp ')}. Check that the file "
                "is committed and executable, and has a valid #! line. A program from outside "
                "the source needs its folder in `sandbox_paths`."
            )
        return ToolError(
            f"The sandbox cannot start: {said[1].rstrip('.')}. bubblewrap needs user namespaces, "
            "which a container, AppArmor or a systemd unit may forbid; see docs/sandbox.md."
        )

    def _is_its_own(self, path: Path) -> bool:
        return any(path.is_relative_to(top.absolute()) for top in (*self.writable, *self.readable))

    @cached_property
    def _named(self) -> dict[Path, Access]:
        readable = (*installed.places(self.isolation.network), *self.isolation.paths)
        named: dict[Path, Access] = {}
        named |= {path.absolute(): "read" for path in (*readable, *self.readable)}
        named |= {path.absolute(): "write" for path in (*self.writable, *self.caches, self.home)}
        return named

    @cached_property
    def _real(self) -> dict[str, Access]:
        return _without_links(self._named, _destinations(self._named))


def _destinations(paths: Iterable[Path]) -> dict[Path, str]:
    """Of those that exist. They are text from here on, which is several times quicker."""
    return {path: os.path.realpath(path) for path in paths if os.path.exists(path)}


def _without_links(named: Mapping[Path, Access], leads_to: Mapping[Path, str]) -> dict[str, Access]:
    """What is private stays hidden inside a visible folder, unless it is that very folder."""
    hidden: dict[str, Access] = dict.fromkeys(_destinations(private_paths).values(), "hidden")
    real = {destination: named[path] for path, destination in leads_to.items()}
    return hidden | {p: access for p, access in real.items() if p not in hidden or os.path.isdir(p)}


def _mounts(named: Mapping[Path, Access]) -> Iterator[str]:
    real = _without_links(named, leads_to := _destinations(named))
    covers = []
    for path, access in sorted(real.items()):  # a folder sorts before what is in it
        if access == _access_to(os.path.dirname(path), real) and access != "write":
            continue
        if access != "hidden":
            yield from ("--bind" if access == "write" else "--ro-bind", path, path)
        elif os.path.isdir(path):
            yield from ("--tmpfs", path)
            covers.append(path)
        else:
            yield from ("--ro-bind", os.devnull, path)
    indirect = (path for path, destination in leads_to.items() if str(path) != destination)
    for link in {str(link) for path in indirect for link in _links_to(path)}:
        if _access_to(link, real) == "hidden":
            yield from ("--symlink", os.readlink(link), link)
    for path in covers:
        yield from ("--remount-ro", path)


def _access_to(path: str, real: Mapping[str, Access]) -> Access:
    while path not in real and path != "/":
        path = os.path.dirname(path)
    return real.get(path, "hidden")


def _links_to(path: Path) -> Iterator[Path]:
    """Those that are followed on the way to `path`, such as /bin to /usr/bin."""
    for step in filter(os.path.islink, (*path.parents, path)):
        yield (link := step.parent.resolve() / step.name)
        yield from _links_to(link.parent / link.readlink())
