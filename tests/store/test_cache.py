import asyncio
import threading
from pathlib import Path

import pytest

from agent import files
from agent.store.cache import Cache


async def test_a_cancelled_task_has_its_scratch_folder_removed_by_a_thread(tmp_path, monkeypatch):
    remove, threads, folders = files.remove, [], asyncio.Queue()

    def noting_remove(path):
        threads.append(threading.current_thread())
        remove(path)

    async def work():
        async with Cache(Path("cache")).async_scratch() as folder:
            (folder / "file").touch()
            folders.put_nowait(folder)
            await asyncio.Event().wait()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "remove", noting_remove)
    task = asyncio.create_task(work())
    folder = await folders.get()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert folder.is_absolute()
    assert not folder.exists()
    assert threading.current_thread() not in threads
