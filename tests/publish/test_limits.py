"""What a server's answer can cost, and what retention must leave to a run under way."""

import pytest
from aiohttp import web

from agent.errors import PublishError
from agent.model import Coordinates
from agent.publish.folder import FolderRepository
from agent.publish.targets import publish_to
from tests.publish.samples import SNAPSHOT, sample, target
from tests.publish.standins import serving


async def test_a_refusal_is_quoted_briefly_and_cannot_drive_the_terminal(tmp_path):
    async def refuse(_request):
        return web.Response(status=400, text="\x1b]0;title\x07 " + "no " * 2000)

    async with serving(refuse) as url:
        with pytest.raises(PublishError, match="no no no") as caught:
            await publish_to(target(url), [sample(tmp_path)])
    assert str(caught.value).isprintable()
    assert len(str(caught.value)) < 700


async def test_pruning_does_not_free_a_stamp_that_a_run_holds(tmp_path):
    repository, coordinates = FolderRepository(tmp_path), Coordinates("g", "demo", SNAPSHOT)
    held = await repository.next_stamp(coordinates)
    await repository.prune(1, None, None)
    assert (await repository.next_stamp(coordinates)).build == held.build + 1
