"""Compiles all of a module's Java in one run of javac, for tests to pick classes from."""

import re

from tests.support.elf import zipped
from tests.support.machine import need, sh, write


def compiled(folder, sources):
    """The class files by path, with the JNI headers under "headers"."""
    write(folder, {f"{name}.java": text for name, text in sources.items()})
    options = ("-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", "-d", "out", "-h", "headers")
    sh(need("javac"), *options, *(f"{name}.java" for name in sources), cwd=folder)
    out = folder / "out"
    files = {p.relative_to(out).as_posix(): p.read_bytes() for p in sorted(out.rglob("*.class"))}
    return files | {"headers": "".join(path.read_text() for path in folder.glob("headers/*"))}


def jar_of(classes, *names):
    """A JAR of the named classes of package `t`, with their inner classes."""
    wanted = re.compile(rf"t/({'|'.join(names)})(\$.*)?\.class")
    return zipped({name: data for name, data in classes.items() if wanted.fullmatch(name)})
