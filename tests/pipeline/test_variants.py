"""Variants that ship the same large file."""

import asyncio
import random
import threading
import zipfile

import pytest

from agent import files
from agent.errors import DamagedState
from agent.package import compress, verbatim
from agent.package.archive import deflate
from agent.store.cache import Cache
from tests.support.counting import counting
from tests.support.damage import flip_a_byte
from tests.support.project import Project

ASSET = "assets/model.bin"
DATA = random.Random(1).randbytes(verbatim.LARGE // 2).hex() + "\n"


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, files={ASSET: DATA}, project='assets = "assets"')
    project.settings("other")
    return project


async def built(project, *variants, **options):
    """The AARs' hashes, and how often the asset was exported and compressed for them."""
    with counting(ASSET, len(DATA)) as counts:
        runs = await project.runs(*variants, **options)
    for run in runs:
        assert run.state == "succeeded", run.error
        with zipfile.ZipFile(run.artifact.path) as aar:
            assert aar.read(ASSET) == DATA.encode()
    return [run.artifact.sha256 for run in runs], (counts["export"], counts["deflate"])


async def test_a_large_asset_is_exported_and_compressed_once(project, monkeypatch):
    shared, work = await built(project)
    assert work == (1, 1)
    for variants in (["other"], []):  # clean runs share too, but take nothing from earlier ones
        _, work = await built(project, *variants, clean=True)
        assert work == (1, 1)
    monkeypatch.setattr(verbatim, "LARGE", len(DATA) + 1)
    unshared, work = await built(project, "default")
    assert work == (0, 1)
    assert unshared == shared[:1]


async def test_a_build_that_writes_to_what_is_shared_spoils_no_variant(project):
    project.hook(f"""cd "$ROOT/state/cache"
        until compressed=$(grep -s ^blobs/ -h deflated/*); do sleep 0.02; done
        if first damage; then
            echo wrong | tee folders/*/{ASSET} "$compressed"; touch "$ROOT/open-all"
        fi
        gate all; cd -""")
    await built(project)


def test_a_file_that_was_repaired_since_it_was_read_counts_as_damaged(tmp_path):
    (file := tmp_path / "asset").write_text("wrong")
    read = verbatim.VerbatimFiles({str(file): files.version_of(file)})
    files.write_atomically(file, b"right")
    with pytest.raises(DamagedState):
        read.require([], Cache(tmp_path / "cache"))


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


@pytest.fixture
def blob(cache, tmp_path):
    (tmp_path / "file").write_text(DATA)
    return cache.add_blob(tmp_path / "file")


async def test_cancelling_the_variant_that_began_to_compress_leaves_the_work_to_the_other(
    cache, blob, monkeypatch
):
    began, go_on = threading.Event(), threading.Event()

    def held_deflate(*args):
        began.set()
        go_on.wait(30)
        return deflate(*args)

    monkeypatch.setattr(compress, "deflate", held_deflate)
    with counting(ASSET, len(DATA)) as counts:
        first, second = (asyncio.create_task(compress.deflated({"": blob}, cache)) for _ in "12")
        await asyncio.to_thread(began.wait, 30)
        first.cancel()
        await asyncio.wait([first])
        go_on.set()
        assert (await second)[""].sums.size == len(DATA)
    assert counts["deflate"] == 1


async def test_a_branch_takes_nothing_that_a_pull_request_has_compressed(cache, blob):
    theirs = cache.for_run("tiny", 7)
    with counting(ASSET, len(DATA)) as counts:
        await compress.deflated({"": blob}, theirs)
        await asyncio.gather(*(compress.deflated({"": blob}, each) for each in (theirs, cache)))
    assert counts["deflate"] == 2


async def test_damaged_bytes_are_not_kept_under_the_hash_of_the_whole_ones(cache, blob):
    flip_a_byte(cache.blob_path(blob))
    with pytest.raises(DamagedState):
        await compress.deflated({"": blob}, cache)
    assert not (cache.root / "deflated").exists()
