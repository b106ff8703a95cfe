import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from agent import redact
from tests.support.project import WATCHED_AGENT, Daemon, Project

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Child processes run this checkout, whatever is installed, and see nobody's git settings.
os.environ.update(
    PYTHONPATH=str(ROOT),
    GIT_CONFIG_GLOBAL=os.devnull,
    GIT_AUTHOR_NAME="Test",
    GIT_AUTHOR_EMAIL="test@example.org",
    GIT_COMMITTER_NAME="Test",
    GIT_COMMITTER_EMAIL="test@example.org",
)
for name in (
    *("PYTHONDONTWRITEBYTECODE", "MAKEFLAGS", "MFLAGS", "MAKELEVEL"),
    *("ANDROID_HOME", "ANDROID_NDK_HOME", "ANDROID_SDK_ROOT"),
):
    os.environ.pop(name, None)


def pytest_configure():
    Daemon.program = WATCHED_AGENT


def pytest_collection_finish():
    gc.freeze()  # or each later collection would search all the tests and their imports


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    monkeypatch.setattr(redact, "_secrets", ())


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
