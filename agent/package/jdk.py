"""Finds the JDK, and runs its programs the same way on every machine."""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from agent import files
from agent.errors import PackageError
from agent.process.runner import Runner

# For a JVM that lives for seconds, the optimising compiler and a parallel collector only cost.
# The language is fixed because we read the messages, and javadoc writes it into its pages.
JVM_FLAGS = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Duser.language=en",
    "-Duser.country=US",
    "-Dfile.encoding=UTF-8",
)
# In the C locale that services get, a JVM cannot open a file whose name is not ASCII.
ENVIRONMENT: Mapping[str, str] = {"LC_ALL": "C.UTF-8"}


@dataclass(frozen=True)
class Jdk:
    home: Path
    identity: str  # changes when the JDK is replaced or updated

    def program(self, name: str) -> Path:
        return self.home / "bin" / name

    @property
    def is_whole(self) -> bool:
        """Not a version manager's dispatcher, which may choose another JDK in each folder."""
        return (self.home / "lib/modules").is_file()

    async def run(
        self, run: Runner, name: str, arguments: Iterable[str | Path], scratch: Path
    ) -> tuple[int, str]:
        """Run javac or javadoc."""
        listing = write_arguments(scratch / f"{name}.arguments", arguments)
        argv = [str(self.program(name)), *(f"-J{flag}" for flag in JVM_FLAGS), listing]
        return await run.attempt(argv, env=ENVIRONMENT)


def find_jdk() -> Jdk:
    """The JDK in `JAVA_HOME`, else the one whose `javac` is on PATH. Blocks."""
    home = os.environ.get("JAVA_HOME")
    found = (home and shutil.which("javac", path=Path(home, "bin"))) or shutil.which("javac")
    if not found:
        raise PackageError(
            "No JDK was found: javac is neither under JAVA_HOME nor on PATH. "
            "Install JDK 11 or later (Debian: default-jdk-headless), or set JAVA_HOME."
        )
    javac = Path(found).resolve()
    if javac.name != "javac":  # a version manager's dispatcher, which goes by the name called
        javac = Path(found).absolute()
    root = javac.parent.parent
    parts = [path.stat() for path in (javac, root / "lib/modules") if path.exists()]
    return Jdk(root, files.digest(root, [(part.st_size, part.st_mtime_ns) for part in parts]))


def write_arguments(path: Path, arguments: Iterable[str | Path]) -> str:
    """Arguments go through a file, since sources can be thousands. Returns the word for it."""
    path.write_bytes(os.fsencode("\n".join(map(_quote, arguments))))
    return f"@{path}"


def _quote(argument: str | Path) -> str:
    text = str(argument)
    for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("\r", "\\r")):
        text = text.replace(plain, escaped)
    return f'"{text}"'
