import itertools
from functools import partial

import pytest

from agent.verify.gate import verify
from agent.verify.policy import Policy
from tests.support.elf import make_aar
from tests.verify.compiling import compiled, jar_of
from tests.verify.sources import SOURCES


@pytest.fixture
def check(tmp_path):
    """Verify an AAR of these files, beside other AARs of those."""
    numbers = itertools.count()

    def run(files, min_sdk=24, others=(), **policy):
        paths = tuple(make_aar(tmp_path / f"other{next(numbers)}.aar", one) for one in others)
        return verify(make_aar(tmp_path / "x.aar", files, min_sdk), Policy(others=paths, **policy))

    return run


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("java"), SOURCES)


@pytest.fixture(scope="session")
def jar(classes):
    return partial(jar_of, classes)
