"""Android's `java.*` classes as a module, so that javac takes them in place of the JDK's.

From Java 9 on javac has no boot class path, and only a module named java.base will do. It also
wants the classes behind lambdas, which android.jar lacks because D8 rewrites every lambda.
All of it blocks.
"""

import posixpath
import zipfile
from pathlib import Path

from agent import files

_PACKAGES = ("java/", "javax/", "org/w3c/", "org/xml/")  # javax.xml mentions the last two
_LOOKUP = "MethodHandles.Lookup caller, String name, MethodType type"
_FOR_LAMBDAS = {
    "CallSite": "",
    "MethodHandle": "",
    "MethodType": "",
    "MethodHandles": "public static final class Lookup {}",
    "LambdaMetafactory": (
        f"public static native CallSite metafactory({_LOOKUP}, "
        "MethodType erased, MethodHandle body, MethodType actual);"
        f"public static native CallSite altMetafactory({_LOOKUP}, Object... rest);"
    ),
}


def stage(android_jar: Path, scratch: Path) -> list[str]:
    """Returns javac's arguments, which are to run in `scratch` and complete its `classes`."""
    # Newer platforms keep what only compilers need, such as the classes behind records, apart.
    jars = (*android_jar.parent.glob("core-for-system-modules.jar"), android_jar)
    names = set()
    for jar in jars:
        with zipfile.ZipFile(jar) as archive:
            wanted = [n for n in archive.namelist() if n.startswith(_PACKAGES) and ".class" in n]
            archive.extractall(scratch / "classes", wanted)
            names |= set(wanted)
    texts = {
        f"java/lang/invoke/{name}.java": f"package java.lang.invoke; public class {name} {{{body}}}"
        for name, body in _FOR_LAMBDAS.items()
        if f"java/lang/invoke/{name}.class" not in names
    }
    packages = sorted({posixpath.dirname(name).replace("/", ".") for name in (*names, *texts)})
    texts["module-info.java"] = f"module java.base {{{''.join(f'exports {p};' for p in packages)}}}"
    for name, text in texts.items():
        files.write_atomically(scratch / "sources" / name, text.encode())
    return [
        *("--system", "none", "--patch-module", "java.base=sources:classes", "-d", "classes"),
        *(f"sources/{name}" for name in texts),
    ]
