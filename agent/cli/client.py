"""Finding the daemon of a configuration, and talking to it."""

import json
import os
import time
import urllib.error
import urllib.request
from collections.abc import Sequence
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from agent.cli.choice import choose
from agent.config.load import load_contact
from agent.errors import AgentError, UsageError
from agent.model import Run
from agent.store.documents import adapter
from agent.store.folder import StateFolder

POLL = 0.2
_READ_PATIENCE = 60
_POST_PATIENCE = 6 * 3600  # a trigger may wait for a first clone, and `republish` for its uploads
_START_PATIENCE = 10


class NoDaemon(UsageError):
    def __init__(self, config_path: Path) -> None:
        super().__init__(
            f"No daemon is running for {config_path}. "
            f"Start one with `aar-agent run -c {config_path}`."
        )


class Client:
    """It uses urllib, since importing aiohttp would take longer than any of these commands."""

    def __init__(self, config_path: Path) -> None:
        folder, token = load_contact(config_path)
        state = StateFolder(folder)
        self._config_path = config_path
        self.url = self._find(state)
        self._token = token or _generated_token(state)
        # The daemon is on this machine, whatever `http_proxy` says.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(self, path: str, **query: object) -> Any:
        return json.loads(self.read(path, **query))

    def post(self, path: str, **body: object) -> Any:
        return json.loads(self._ask(path, json.dumps(body).encode()))

    def read(self, path: str, **query: object) -> bytes:
        given = {name: value for name, value in query.items() if value is not None}
        return self._ask(f"{path}?{urlencode(given)}", None)

    def run(self, run_id: int) -> Run:
        return as_run(self.get(f"/api/runs/{run_id}"))

    def choose(self, names: Sequence[str], *, trusting: bool = False) -> dict[str, list[str]]:
        """With `trusting`, the daemon judges unknown variants: another ref may have its own."""
        status = self.get("/api/status")
        known: dict[str, list[str]] = {project: [] for project in status["projects"]}
        for each in status["variants"]:
            known[each["project"]].append(each["variant"])
        for name in (name for name in names if trusting and name not in known):
            project, _, variant = name.rpartition("/")
            variants = known.get(project or (next(iter(known)) if len(known) == 1 else ""))
            if variants is not None and variant not in variants:
                variants.append(variant)
        return choose(names, known)

    def _find(self, state: StateFolder) -> str:
        deadline = time.monotonic() + _START_PATIENCE
        while _is_daemon(holder := state.holder()) and time.monotonic() < deadline:
            if "url" in holder:
                return str(holder["url"])
            time.sleep(POLL)  # it is starting
        raise NoDaemon(self._config_path)

    def _ask(self, target: str, body: bytes | None) -> bytes:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        request = urllib.request.Request(self.url + target, body, headers)
        patience = _POST_PATIENCE if body else _READ_PATIENCE
        try:
            with self._opener.open(request, timeout=patience) as response:
                return bytes(response.read())
        except urllib.error.HTTPError as refusal:
            raise self._explain(refusal) from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, ConnectionRefusedError):
                raise NoDaemon(self._config_path) from None
            raise AgentError(f"The daemon at {self.url} did not answer: {cause}.") from None

    def _explain(self, refusal: urllib.error.HTTPError) -> AgentError:
        message = f"The daemon at {self.url} answered {refusal.code} {refusal.reason}."
        with refusal, suppress(ValueError, KeyError, TypeError):
            message = json.load(refusal)["error"]
        if refusal.code == 401:
            message = (
                f"The daemon refuses the token of {self._config_path}. "
                "Give server.token the value that it has in the daemon's environment."
            )
        return UsageError(message) if refusal.code < 500 else AgentError(message)


def as_run(document: object) -> Run:
    return adapter(Run).validate_python(document)


def _is_daemon(holder: dict[str, Any]) -> bool:
    """A killed daemon leaves its address behind, and that port may be somebody else's by now."""
    if holder.get("command") != "run":
        return False
    try:
        os.kill(holder["pid"], 0)
    except ProcessLookupError:
        return False
    except PermissionError:  # another user's
        pass
    return True


def _generated_token(state: StateFolder) -> str:
    try:
        return state.token()
    except PermissionError as error:
        raise UsageError(
            f"Cannot read the token in {state.root}. Run this as the daemon's user."
        ) from error
