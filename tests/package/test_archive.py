import asyncio
import io
import random
import threading
import tracemalloc
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.errors import PackageError
from agent.files import file_digest
from agent.model import AbiResult, Blob, Toolchain
from agent.package import archive
from agent.package.archive import write_zip
from agent.package.compress import debug_files, deflated, precompress
from agent.threads import chunks, in_thread
from tests.package.samples import aar, entries, result, sample
from tests.support.machine import need, sh, until

names = st.text(st.characters(codec="utf-8", exclude_characters="\0/"), min_size=1)


async def write_debug_symbols(results, cache, out):
    await in_thread(write_zip, out, await deflated(debug_files(results), cache))


@given(st.dictionaries(names, st.binary()))
def test_zipfile_reads_back_whatever_is_written(tmp_path, contents):
    write_zip(tmp_path / "a.zip", contents)
    assert entries(tmp_path / "a.zip") == contents


@pytest.mark.parametrize("limit", [archive._ZIP64_SIZE, 100])
async def test_java_reads_plain_and_zip64_records(tmp_path, cache, monkeypatch, limit):
    monkeypatch.setattr(archive, "_ZIP64_SIZE", limit)
    data = random.Random(1).randbytes(3000)
    spliced = await deflated(result(cache, "x86", {"spliced": data}).libraries, cache)
    path = tmp_path / "a.zip"
    write_zip(path, {"a": data, "empty": b"", "small": b"x", **spliced})
    expected = {"a": data, "empty": b"", "small": b"x", "spliced": data}
    assert entries(path) == expected
    with path.open("rb") as stream:  # from a stream, only the local headers are read
        sh(need("jar"), "x", stdin=stream, cwd=tmp_path)
    assert {name: (tmp_path / name).read_bytes() for name in expected} == expected


@pytest.mark.heavy
async def test_debug_files_beyond_4_gib(tmp_path, cache):
    small = result(cache, "x86", {}, debug={"z": b"after"})
    with (sparse := tmp_path / "sparse").open("wb") as file:
        file.truncate(4200 << 20)
    blob = Blob(file_digest(sparse), 4200 << 20)
    cache.keep("blobs", blob.sha256, sparse)
    large = AbiResult("arm64-v8a", Toolchain("", ""), {}, {"a": blob})
    await write_debug_symbols([large, small], cache, tmp_path / "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip") as written:
        assert written.testzip() is None
        assert [info.file_size for info in written.infolist()] == [blob.size, 5]


@pytest.mark.heavy
def test_more_entries_than_16_bits_count(tmp_path):
    write_zip(tmp_path / "a.zip", {str(number): b"" for number in range(66000)})
    assert len(sh(need("jar"), "tf", tmp_path / "a.zip").split()) == 66000


async def test_precompressed_libraries_are_not_read_again(tmp_path, cache):
    built = result(cache, "x86", {"liba.so": b"a" * 99}, debug={"liba.debug": b"d" * 99})
    await precompress(built, cache)
    for blob in built.blobs():
        cache.blob_path(blob).unlink()
    out = await aar(sample(tmp_path / "src"), cache, [built])
    assert entries(out)["jni/x86/liba.so"] == b"a" * 99
    await write_debug_symbols([built], cache, out)
    assert list(entries(out)) == list(debug_files([built]))


@pytest.mark.parametrize("kept", [0, 5, -1])
async def test_a_torn_cache_entry_is_made_again(cache, kept):
    libraries = result(cache, "x86", {"liba.so": bytes(range(256))}).libraries
    path = (await deflated(libraries, cache))["liba.so"].path
    whole = path.read_bytes()
    path.write_bytes(whole[:kept])
    assert (await deflated(libraries, cache))["liba.so"].path.read_bytes() == whole


async def test_large_files_are_streamed(tmp_path, cache):
    data = random.Random(2).randbytes(1 << 20) * 24
    plan = sample(tmp_path / "src", {"assets/model": data}, assets=("assets",))
    built = result(cache, "x86", {"liba.so": data})
    tracemalloc.start()
    try:
        out = await aar(plan, cache, [built])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(data) / 3
    assert entries(out)["assets/model"] == entries(out)["jni/x86/liba.so"] == data


async def test_cancelling_stops_the_thread_and_waits_for_it():
    started, ended = threading.Event(), threading.Event()

    def endless():
        try:
            while True:
                list(chunks(io.BytesIO(b"x"), 1))
                started.set()
        finally:
            ended.set()

    task = asyncio.create_task(in_thread(endless))
    await until(started.is_set)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert ended.is_set()


async def test_a_file_error_says_where(tmp_path, cache):
    built = result(cache, "x86", {}, debug={"a": b"a"})
    (tmp_path / "file").touch()
    with pytest.raises(PackageError, match=f"Packaging failed: .*{tmp_path}/file"):
        await write_debug_symbols([built], cache, tmp_path / "file/a.zip")
