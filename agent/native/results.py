"""Turns a build's outputs into a result in the cache, and finds results there again."""

import asyncio
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from agent import files
from agent.model import AbiResult, Blob
from agent.process import tool
from agent.recipes.base import Outputs, Tools
from agent.recipes.request import AbiRequest
from agent.recipes.toolchain import find_objcopy, signature
from agent.store.cache import Cache
from agent.store.documents import adapter
from agent.tasks import all_of
from agent.verify.elf import ElfError, read_elf

_SHT_SYMTAB = 2


def look_up(cache: Cache, key: str) -> AbiResult | None:
    """Blocks."""
    try:
        path = cache.get("results", key)
        result = adapter(AbiResult).validate_json(path.read_bytes()) if path else None
    except (OSError, ValidationError):
        return None
    return replace(result, cached=True) if result and is_whole(cache, result) else None


def serves(result: AbiResult, request: AbiRequest) -> bool:
    """Libraries that name a commit serve no other, and a release is not served by any without."""
    return result.commit == request.pinned.commit if result.commit else not request.release


def is_whole(cache: Cache, result: AbiResult) -> bool:
    return all(map(cache.has_blob, result.blobs()))


def remember(cache: Cache, key: str, result: AbiResult) -> None:
    cache.write("results", key, adapter(AbiResult).dump_json(result))


async def collect(
    cache: Cache, abi: str, outputs: Outputs, tools: Tools, warnings: list[str], fresh: bool
) -> AbiResult:
    """`warnings` are those of the build, to which stripping may add."""

    def store(group: dict[str, Path]) -> dict[str, Blob]:
        return {name: cache.add_blob(path) for name, path in sorted(group.items())}

    result = AbiResult(abi, tools.toolchain, {}, commit=outputs.commit)
    for name, path in sorted(outputs.libraries.items()):
        stripped = await _strip(cache, path, tools, warnings, fresh)
        result.libraries[name] = stripped.libraries["file"]
        if debug := stripped.debug.get("file"):
            result.debug[f"{name}.debug"] = debug
    for name, path in sorted(outputs.unstripped.items()):
        if debug := (await _strip(cache, path, tools, warnings, fresh)).debug.get("file"):
            result.debug[f"{name}.debug"] = debug
    return replace(
        result,
        products=await asyncio.to_thread(store, outputs.products),
        headers=await asyncio.to_thread(store, outputs.headers),
        executables=await asyncio.to_thread(store, outputs.executables),
        warnings=tuple(dict.fromkeys(warnings)),
    )


async def _strip(
    cache: Cache, library: Path, tools: Tools, warnings: list[str], fresh: bool
) -> AbiResult:
    """One library and its debug file, cached as a result of their own: most do not change."""

    async def made(stripped: Path, debug: Path | None = None) -> AbiResult:
        paths = [stripped, debug] if debug else [stripped]
        blobs = [{"file": await asyncio.to_thread(cache.add_blob, path)} for path in paths]
        return AbiResult("", tools.toolchain, blobs[0], blobs[1] if debug else {})

    if not await asyncio.to_thread(_has_symbols, library):
        return await made(library)
    if not (objcopy := await asyncio.to_thread(find_objcopy, tools.ndk)):
        warnings.append(
            "llvm-objcopy was not found, so the libraries are not stripped and no debug symbols "
            "are published. Install LLVM, or use an NDK."
        )
        return await made(library)
    key = files.digest(await asyncio.to_thread(files.file_digest, library), signature(objcopy))
    if not fresh and (known := await asyncio.to_thread(look_up, cache, key)):
        return known
    async with cache.async_scratch() as scratch:
        # A relative output, since LLVM replaces each % in that path with a random digit.
        copies = (
            tool.run([objcopy, mode, library.absolute(), name], cwd=scratch, check=False)
            for mode, name in (("--only-keep-debug", "debug"), ("--strip-unneeded", "stripped"))
        )
        for done in await all_of(*copies):
            if done.code != 0:
                warnings.append(f"{library.name} is not stripped: {done.stderr[:300]}")
                return await made(library)
        result = await made(scratch / "stripped", scratch / "debug")
    await asyncio.to_thread(remember, cache, key, result)
    return result


def _has_symbols(library: Path) -> bool:
    try:
        return any(each.type == _SHT_SYMTAB for each in read_elf(library, symbols=False).sections)
    except ElfError:
        return False  # Mach-O or PE; or something else, which the gate will name
