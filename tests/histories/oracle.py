"""What an AAR must hold, from a clean build in a fresh clone. It uses none of the agent's code."""

import io
import json
import re
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from xml.etree import ElementTree

from tests.support.machine import need, sh
from tests.support.ndk import hosted_ndk
from tests.support.project import git

LIBRARY = "jni/x86_64/libtiny.so"
MIN_SDK = "{http://schemas.android.com/apk/res/android}minSdkVersion"
# These must be there, but no step changes what they hold.
FIXED = ("R.txt", "proguard.txt", "META-INF/com/android/build/gradle/aar-metadata.properties")
BUILD_ID = re.compile(rb"(?s)(?<=\x14\0\0\0\x03\0\0\0GNU\0).{20}")


class Setup(NamedTuple):
    """All that decides an AAR besides its commit."""

    settings: str  # the text of the settings file
    assets: str  # the key of that name in agent.toml


class Oracle:
    def __init__(self, source):
        self._source = source
        self._builds = {}  # by tree and setup
        self._classes = {}  # by the text of the Java sources

    def differences(self, aar, commit, setup):
        """A line for each entry in which the file `aar` is not what a clean build gives."""
        key = git(self._source, "rev-parse", f"{commit}^{{tree}}"), setup
        if key not in self._builds:
            with TemporaryDirectory() as scratch:
                self._builds[key] = self._build(Path(scratch), commit, setup)
        found, expected = _read_aar(aar), self._builds[key]
        return [
            f"{name} {_describe(found.get(name), expected.get(name))}"
            for name in sorted(found | expected)
            if found.get(name) != expected.get(name)
        ]

    def _build(self, scratch, commit, setup):
        clone, settings = scratch / "clone", json.loads(setup.settings)
        # The commit may be on no branch by now. A shared clone still has it.
        sh("git", "clone", "-q", "--shared", "--no-checkout", self._source, clone)
        git(clone, "checkout", "-q", "--detach", commit)
        assets = _read_folder(clone / setup.assets, "assets/")
        assets.pop("assets/.gitattributes", None)
        return {
            LIBRARY: _build_library(clone, scratch / "build", settings),
            "AndroidManifest.xml": b"minSdk=%d" % settings["android_min_sdk_version"],
            **dict.fromkeys(FIXED, b""),
            **self._compile_java(clone, scratch / "classes"),
            **assets,
        }

    def _compile_java(self, clone, classes):
        sources = sorted(clone.glob("java/**/*.java"))
        key = tuple(path.read_bytes() for path in sources)
        if key not in self._classes:
            sh(need("javac"), "--release", "8", "-g", "-d", classes, *sources)
            self._classes[key] = _read_folder(classes, "classes.jar/")
        return self._classes[key]


def _build_library(clone, build, settings):
    ndk = hosted_ndk()
    sh(
        *(need("cmake"), "-S", clone, "-B", build, "-GNinja", "-DCMAKE_BUILD_TYPE=Release"),
        f"-DCMAKE_TOOLCHAIN_FILE={ndk}/build/cmake/android.toolchain.cmake",
        *("-DANDROID_ABI=x86_64", f"-DANDROID_PLATFORM={settings['android_min_sdk_version']}"),
        "-DCMAKE_SHARED_LINKER_FLAGS=-Wl,-z,max-page-size=16384,-z,common-page-size=16384",
        *settings["build_params"],
    )
    sh(need("ninja"), "-C", build)
    (objcopy,) = ndk.glob("toolchains/llvm/prebuilt/*/bin/llvm-objcopy")
    sh(objcopy, "--strip-unneeded", build / "libtiny.so")
    return _without_build_id((build / "libtiny.so").read_bytes())


def _without_build_id(library):
    """The id covers the debug information, which names the build's folders."""
    return BUILD_ID.sub(bytes(20), library)


def _read_aar(path):
    entries = _read_zip(path)
    entries |= _read_zip(io.BytesIO(entries.pop("classes.jar")), "classes.jar/")
    entries |= {name: b"" for name in FIXED if name in entries}
    uses_sdk = ElementTree.fromstring(entries["AndroidManifest.xml"]).find("uses-sdk")
    entries["AndroidManifest.xml"] = f"minSdk={uses_sdk.get(MIN_SDK)}".encode()
    entries[LIBRARY] = _without_build_id(entries[LIBRARY])
    return entries


def _read_zip(file, prefix=""):
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        return {prefix + name: archive.read(name) for name in names}


def _read_folder(folder, prefix):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {f"{prefix}{path.relative_to(folder)}": path.read_bytes() for path in files}


def _describe(found, expected):
    if found is None or expected is None:
        return "is missing" if found is None else "should not be there"
    ours, theirs = (set(re.findall(rb"[ -~\r\n]{4,}", data)) for data in (found, expected))
    if ours == theirs:
        return "has the right strings, but other bytes differ"
    return f"has {sorted(ours - theirs)} where a clean build has {sorted(theirs - ours)}"
