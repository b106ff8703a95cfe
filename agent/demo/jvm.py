"""Calls the sample's published Android library from this machine's JVM, where that can work."""

import tempfile
import zipfile
from pathlib import Path

from agent.model import host_target
from agent.package.jdk import find_jdk
from agent.process import tool
from agent.verify.elf import read_elf


async def call_library(aar: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(aar) as archive:
        archive.extractall(scratch)
        folder = Path(scratch, "jni", "x86_64")
        libraries = list(folder.glob("*.so"))
        if host_target() != "linux-x64" or not libraries:
            return "This machine cannot load the AAR's libraries, so they were not called."
        if any("libc.so" in read_elf(library).needed for library in libraries):
            return "The AAR's libraries need Android's libc, so they were not called here."
        java: list[str | Path] = [find_jdk().program("java"), "-cp", Path(scratch, "classes.jar")]
        command = [*java, f"-Dcom.example.demo.native.path={folder}", "com.example.demo.Demo"]
        called = await tool.run(command, env={"LD_LIBRARY_PATH": str(folder)})
    return f"A JVM calls the published x86_64 library:\n  {called.text}"
