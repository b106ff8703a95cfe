"""The peer that a team has today: a Ninja for each ABI, side by side, and then one `gradle publish`
of a plain java, zip and maven-publish build, with a warm daemon and its configuration cache.

It builds in the source itself, and so sees the change that the agent has just built.
"""

import os
import subprocess
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

from agent.model import ABIS
from agent.recipes.toolchain import find_cmake, find_ninja
from tests.bench.generated import TOOLCHAIN_FILE
from tests.support.machine import need, sh, write

_BUILD = """\
plugins { id 'java'; id 'maven-publish' }
sourceSets.main.java.srcDirs = ['../source/java']
compileJava.options.release = 8

def aar = tasks.register('aar', Zip) {
  archiveFileName = 'generated.aar'
  from 'AndroidManifest.xml'
  from(jar) { rename { 'classes.jar' } }
  from('../native') { include '*/libgenerated.so'; into 'jni' }
}

publishing {
  publications {
    library(MavenPublication) {
      groupId = 'org.example'
      version = '1.0.0-SNAPSHOT'
      artifact(aar) { extension = 'aar' }
    }
  }
  repositories { maven { url = uri('../repository') } }
}
"""
_FILES = {
    "build.gradle": _BUILD,
    "settings.gradle": "rootProject.name = 'generated'\n",
    "gradle.properties": "org.gradle.configuration-cache=true\n",
    "AndroidManifest.xml": "<manifest/>\n",
}


@contextmanager
def warm_gradle(root):
    """A function that builds and publishes, and returns the time of it all, and of the Ninjas."""
    gradle, ninja = need("gradle"), find_ninja()
    folders = [root / "native" / abi for abi in ABIS]
    for folder in folders:
        sh(
            *(find_cmake(), "-S", root / "source", "-B", folder, "-DCMAKE_BUILD_TYPE=Release"),
            *("-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}", f"-DANDROID_ABI={folder.name}"),
            f"-DCMAKE_TOOLCHAIN_FILE={root / TOOLCHAIN_FILE}",
        )
    env = os.environ | {"GRADLE_USER_HOME": str(root / "gradle-home")}
    if (jdk := Path(gradle).parent.parent / "lib/jvm").is_dir():  # conda-forge's brings its own
        env["JAVA_HOME"] = str(jdk)
    where = {"cwd": write(root / "gradle", _FILES), "env": env}

    def build():
        start = time.time()
        ninjas = [subprocess.Popen(ninja, cwd=each, stdout=subprocess.DEVNULL) for each in folders]
        assert [each.wait() for each in ninjas] == [0] * len(ABIS)
        native = time.time() - start
        sh(gradle, "--offline", "-q", "publish", **where)
        return time.time() - start, native

    try:
        build()
        yield build
        assert "Reusing configuration cache" in sh(gradle, "--offline", "publish", **where)
        with zipfile.ZipFile(max((root / "repository").rglob("*.aar"))) as aar:
            assert {"classes.jar", "jni/x86/libgenerated.so"} <= set(aar.namelist())
    finally:
        sh(gradle, "--stop", **where)
