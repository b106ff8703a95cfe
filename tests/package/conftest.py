import asyncio

import pytest

from agent.store.cache import Cache
from tests.package import jvm


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(jvm.project(tmp_path_factory.mktemp("project")))
