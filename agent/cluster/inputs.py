"""Fetches the commits, LFS content, JNI headers and AARs that a worker lacks for a request."""

import asyncio
import json
import shutil
from functools import partial

from agent.backoff import Backoff
from agent.cluster.link import Link
from agent.cluster.messages import Order, blobs_of
from agent.errors import SourceError
from agent.model import Blob
from agent.source import lfs
from agent.source.git import ALL_OF_LFS, git
from agent.source.mirror import Mirror
from agent.store.cache import Cache


async def fetch(link: Link, order: Order, mirror: Mirror, cache: Cache) -> None:
    pinned = order.request.pinned
    commits = [pinned.commit, *pinned.modules.values()]
    fetch_all = partial(mirror.with_repair, lambda: _fetch_objects(link, commits, order, mirror))
    await Backoff(0, 0, attempts=3).retry(fetch_all, SourceError)
    for commit in commits if pinned.lfs else ():
        await _fetch_lfs(link, commit, mirror)
    for blob in blobs_of(order.request):
        if not await asyncio.to_thread(cache.has_blob, blob):
            await link.download("blobs", blob, cache.blob_path(blob))


async def _fetch_objects(link: Link, commits: list[str], order: Order, mirror: Mirror) -> None:
    url, env = f"{link.url}/git", link.git_environment()
    try:
        for commit in commits:
            await mirror.fetch(url, commit, commit, env)
        await mirror.sync_tags(url, order.tags, env)
    except SourceError:
        await link.order()  # if the daemon is restarting, this waits until it is back
        raise


async def _fetch_lfs(link: Link, commit: str, mirror: Mirror) -> None:
    if not await asyncio.to_thread(shutil.which, "git-lfs"):
        raise SourceError("The source uses Git LFS, and git-lfs is not installed. Install it.")
    lacking = await lfs.lacking(mirror, commit)
    listing = await git(mirror.path, *ALL_OF_LFS, "lfs", "ls-files", "--json", commit)
    for entry in json.loads(listing.stdout)["files"] or ():
        path = lfs.path_of(mirror, entry["oid"])
        if entry["oid"] in lacking:
            await link.download("lfs", Blob(entry["oid"], entry["size"]), path)
