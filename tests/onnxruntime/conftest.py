import pytest

from agent.store.folder import StateFolder
from tests.onnxruntime.server import serving
from tests.onnxruntime.stand_in import StandIn


@pytest.fixture
def ort(tmp_path):
    return StandIn(tmp_path)


@pytest.fixture(scope="session")
def java_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("java-cache")


@pytest.fixture
def warm(ort, java_cache):
    """`ort`, sharing the results of javac and javadoc with other tests: they cost the most."""
    state = StateFolder(ort.build_dir / ".aar-agent")
    with state.held("test"):
        state.cache.mkdir()
    for kind in ("javac", "classes", "javadoc"):
        (java_cache / kind).mkdir(exist_ok=True)
        (state.cache / kind).symlink_to(java_cache / kind)
    return ort


@pytest.fixture
def archives(tmp_path):
    with serving(tmp_path) as server:
        yield server
