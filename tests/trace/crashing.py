"""A library that really crashes, and a program that prints the crash as Android would."""

import platform
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.machine import need, sh, write

SOURCE = """\
static inline __attribute__((always_inline)) int peek(volatile int *at) {
  return *at;
}
__attribute__((noinline)) static int fetch(volatile int *at) {
  return peek(at) + 1;
}
int answer(volatile int *at) {
  return fetch(at) * 2;
}
"""
PARAMS = ["-g", "-O1", "-funwind-tables", "-fdebug-compilation-dir=build/.", "-Wl,--build-id=sha1"]
PARAMS += ["-Wl,-z,norelro"]  # glibc cannot protect a 16 kB page that ends in no segment
# A caller's address is moved back into the call, as Android's unwinder does.
_HOST = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
static void report(int signal) {
  void *frames[16];
  Dl_info info;
  for (int i = 0, seen = 0, count = backtrace(frames, 16); i < count; i++)
    if (dladdr(frames[i], &info) && strstr(info.dli_fname, "libtiny"))
      dprintf(1, "%lx\\n", (char *)frames[i] - (char *)info.dli_fbase - (seen++ > 0));
  _exit(0);
}
int main(int count, char **arguments) {
  int (*answer)(int *) = dlsym(dlopen(arguments[1], RTLD_NOW), "answer");
  signal(SIGSEGV, report);
  return answer(0) + 1;
}
"""
TOMBSTONE = """\
*** *** *** *** *** *** *** *** *** *** *** *** *** *** *** ***
ABI: 'x86_64'
signal 11 (SIGSEGV), code 1 (SEGV_MAPERR), fault addr 0x0000000000000000
backtrace:
      #00 pc {0:016x}  /data/app/~~a==/org.example-b==/base.apk!libtiny.so (offset 0x4000){id}
      #01 pc {1:016x}  /data/app/~~a==/org.example-b==/base.apk!libtiny.so (offset 0x4000) \
(answer+5){id}
      #02 pc 000000000005f0a3  /apex/com.android.runtime/lib64/bionic/libc.so (__libc_init+83) \
(BuildId: fa337969c798946280caa45e2d71a2e7)
"""
RESOLVED = [
    "peek at tiny.c:2:10",
    "inlined into fetch at tiny.c:5:10",
    "answer at tiny.c:8:10",
]


@dataclass(frozen=True)
class Crash:
    library: Path
    build_id: str
    pcs: list[int]

    def tombstone(self, *, build_id=True):
        return TOMBSTONE.format(*self.pcs, id=f" (BuildId: {self.build_id})" if build_id else "")


def with_desktop(project):
    """Its script builds the desktop's library as Android's, but with a build id of its own."""
    project.hook('[ $AAR_ABI != linux-x64 ] || set -- "$@" -Wl,--build-id=md5')
    return project


def library_of(run, folder, *, desktop=False):
    if desktop:
        with zipfile.ZipFile(run.desktop.path) as jar:
            return Path(jar.extract("org/example/tiny/native/linux-x64/libtiny.so", folder))
    with zipfile.ZipFile(run.artifact.path) as aar:
        return Path(aar.extract("jni/x86_64/libtiny.so", folder))


def build_id_of(library):
    return re.search(r"Build ID: (\w+)", sh(need("llvm-readelf"), "-n", library))[1]


def crash(run, folder, *, desktop=False):
    """Load the run's stripped library, which needs no libc, and have it read address 0."""
    if platform.machine() != "x86_64":
        pytest.skip("the library is built for x86_64")
    library = library_of(run, folder, desktop=desktop)
    sh(need("clang"), "host.c", "-o", "host", "-ldl", cwd=write(folder, {"host.c": _HOST}))
    pcs = [int(pc, 16) for pc in sh(folder / "host", library).split()]
    return Crash(library, build_id_of(library), pcs)


def added_lines(output):
    return [line.strip() for line in output.splitlines() if " at " in line]
