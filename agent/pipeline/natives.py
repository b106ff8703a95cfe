"""The native half of a run: what it depends on, of the source and of the Java half."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace

from agent import files
from agent.model import AbiResult, Blob
from agent.pipeline.abis import build_abis, request_for
from agent.pipeline.assembly import Java
from agent.pipeline.context import Context
from agent.source.tree import Inputs, Tree
from agent.tasks import all_of


async def build_natives(ctx: Context, tree: Tree, java: Awaitable[Java]) -> dict[str, AbiResult]:
    async def build(inputs: Inputs, headers: dict[str, Blob] | None) -> dict[str, AbiResult]:
        return await build_abis(
            ctx, [request_for(ctx, tree, inputs, a, headers) for a in ctx.run.abis]
        )

    layout = ctx.variant.layout
    roots = (*layout.java, *(layout.desktop_java or ()))
    inputs = await asyncio.to_thread(
        tree.inputs, ctx.project.ignore, roots, ctx.source.is_settings_file
    )
    if not layout.own_jni_headers:
        return await build(inputs, await _headers(ctx, java) if layout.jni_headers else None)
    # A build that runs `javac -h` itself depends on the Java sources, but only through those
    # headers. So sources stand for the first ones that gave the same headers. With new native
    # inputs nothing can be cached, and the builds need not wait for our javac to tell.
    sources = inputs.java
    if ctx.cache.get("inputs", inputs.content):
        sources = await _first_equivalent(ctx, inputs, java)
    building = build(replace(inputs, content=files.digest(inputs.content, sources)), None)
    results: dict[str, AbiResult] = (await all_of(building, _first_equivalent(ctx, inputs, java)))[
        0
    ]
    return results


async def _headers(ctx: Context, java: Awaitable[Java]) -> dict[str, Blob]:
    # Shielded: others await it too, and would take its cancellation for that of the run.
    headers = files.files_under((await asyncio.shield(java)).classes.jni_headers)
    return await asyncio.to_thread(lambda: {n: ctx.cache.add_blob(p) for n, p in headers.items()})


async def _first_equivalent(ctx: Context, inputs: Inputs, java: Awaitable[Java]) -> str:
    key = files.digest(inputs.content, await _headers(ctx, java))
    if known := ctx.cache.get("inputs", key):
        return known.read_text() or inputs.java
    files.write_atomically(ctx.cache.root / "inputs" / key, inputs.java.encode())
    files.write_atomically(ctx.cache.root / "inputs" / inputs.content, b"")
    return inputs.java
