"""One of 50 C files changes in a project that also has 60 Java classes, and both sides have
built it before. The agent is timed from before `git commit` to the publication. The peer runs
`cmake --build` for one ABI after another, then `clean`, `build` and `publish` as three
`gradle --no-daemon --offline` runs of a plain zip and maven-publish script, without the Android
plugin.
"""

import itertools
import os
import time
import zipfile
from pathlib import Path

from agent.model import ABIS
from agent.recipes.toolchain import find_cmake, find_ninja
from tests.bench.generated import TOOLCHAIN_FILE, c_file, generated_project
from tests.bench.measuring import Row, medians, publications, scratch
from tests.support.machine import need, sh, write

_GRADLE = """\
plugins { id 'java'; id 'maven-publish' }
sourceSets.main.java.srcDirs = ['../source/java']
compileJava.options.release = 8

def aar = tasks.register('aar', Zip) {
  archiveFileName = 'generated.aar'
  from 'AndroidManifest.xml'
  from(jar) { rename { 'classes.jar' } }
  from('../native') { include '*/libgenerated.so'; into 'jni' }
}
assemble.dependsOn aar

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


def measure():
    gradle, edits = need("gradle"), itertools.count(1)
    with scratch() as root:
        project = generated_project(root, 50, 60, 'java = ["java"]\n')
        serial_loop = _serial_loop(root, gradle)
        with project.daemon() as daemon, publications(project) as published:
            published()

            def commit_to_published():
                write(project.source, {"src/part0.c": c_file(0, next(edits))})
                start = time.time()
                project.git("commit", "-qam", "Change")
                return published() - start

            ours, theirs = medians(3, commit_to_published, serial_loop)
            assert not any(abi["cached"] for abi in daemon.runs()[0]["abis"].values())
        with zipfile.ZipFile(max((root / "repository").rglob("*.aar"))) as aar:
            assert {"classes.jar", "jni/x86/libgenerated.so"} <= set(aar.namelist())
    against = "serial incremental builds and three Gradle runs"
    return [Row("One C file changed, commit to published", "s", ours, against, theirs, 1 / 15)]


def _serial_loop(root, gradle):
    """It builds in the source itself, and so sees the change that the agent has just built."""
    cmake, folders = find_cmake(), [root / "native" / abi for abi in ABIS]
    for folder in folders:
        sh(
            *(cmake, "-S", root / "source", "-B", folder, "-DCMAKE_BUILD_TYPE=Release"),
            *("-GNinja", f"-DCMAKE_MAKE_PROGRAM={find_ninja()}", f"-DANDROID_ABI={folder.name}"),
            f"-DCMAKE_TOOLCHAIN_FILE={root / TOOLCHAIN_FILE}",
        )
    files = {"build.gradle": _GRADLE, "settings.gradle": "rootProject.name = 'generated'\n"}
    script = write(root / "gradle", files | {"AndroidManifest.xml": "<manifest/>\n"})
    env = os.environ | {"GRADLE_USER_HOME": str(root / "gradle-home")}
    if (jdk := Path(gradle).parent.parent / "lib/jvm").is_dir():  # conda-forge's brings its own
        env["JAVA_HOME"] = str(jdk)

    def run():
        start = time.time()
        for folder in folders:
            sh(cmake, "--build", folder)
        for task in ("clean", "build", "publish"):
            sh(gradle, "--no-daemon", "--offline", "-q", task, cwd=script, env=env)
        return time.time() - start

    return run
