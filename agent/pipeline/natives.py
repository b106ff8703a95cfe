"""The native half of a run: what it depends on, of the source and of the Java half."""

import asyncio
from collections.abc import Awaitable

from agent import files
from agent.model import AbiResult, Blob
from agent.pipeline.abis import build_abis, request_for
from agent.pipeline.assembly import Java
from agent.pipeline.context import Context
from agent.source.tree import Tree


async def build_natives(ctx: Context, tree: Tree, java: Awaitable[Java]) -> dict[str, AbiResult]:
    layout = ctx.variant.layout
    roots = (*layout.java, *(layout.desktop_java or ()))
    inputs = await asyncio.to_thread(tree.inputs, layout.ignore, roots, ctx.source.is_settings_file)
    headers = await _headers(ctx, java) if layout.jni_headers else None
    requests = [request_for(ctx, tree, inputs, abi, headers) for abi in ctx.run.abis]
    return await build_abis(ctx, requests)


async def _headers(ctx: Context, java: Awaitable[Java]) -> dict[str, Blob]:
    # Shielded: others await it too, and would take its cancellation for that of the run.
    headers = files.files_under((await asyncio.shield(java)).jni_headers)
    return await asyncio.to_thread(lambda: {n: ctx.cache.add_blob(p) for n, p in headers.items()})
