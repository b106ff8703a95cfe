import itertools
import re

import pytest

from agent.verify.gate import verify
from agent.verify.policy import Policy
from tests.support.elf import make_aar, zipped
from tests.support.machine import need, sh, write
from tests.verify.sources import SOURCES


@pytest.fixture
def check(tmp_path):
    """Verify an AAR of these files, beside other AARs of those."""
    numbers = itertools.count()

    def run(files, min_sdk=24, others=(), **policy):
        paths = tuple(make_aar(tmp_path / f"other{next(numbers)}.aar", one) for one in others)
        return verify(make_aar(tmp_path / "x.aar", files, min_sdk), Policy(others=paths, **policy))

    return run


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    """Every class of SOURCES, from one run of javac, with its JNI headers under "headers"."""
    folder = write(tmp_path_factory.mktemp("java"), {f"{k}.java": v for k, v in SOURCES.items()})
    options = ("-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", "-d", "out", "-h", "headers")
    sh(need("javac"), *options, *(f"{name}.java" for name in SOURCES), cwd=folder)
    out = folder / "out"
    files = {p.relative_to(out).as_posix(): p.read_bytes() for p in sorted(out.rglob("*.class"))}
    return files | {"headers": "".join(p.read_text() for p in (folder / "headers").iterdir())}


@pytest.fixture(scope="session")
def jar(classes):
    """A JAR of the named classes of package `t`, with their inner classes."""

    def pack(*names):
        wanted = re.compile(rf"t/({'|'.join(names)})(\$.*)?\.class")
        return zipped({name: data for name, data in classes.items() if wanted.fullmatch(name)})

    return pack
