import os

import pytest


@pytest.fixture(autouse=True)
def no_ambient_proxy_or_account(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("AWS_"):
            monkeypatch.delenv(name)
