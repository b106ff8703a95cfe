"""Commit statuses on GitHub, GitLab and Gitea, and GitHub's `repository_dispatch`."""

import re
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from agent.config.notify import Notifier
from agent.model import Change, Run
from agent.notify import exchange
from agent.notify.exchange import Notice, Reply, Request, Verdict, encode
from agent.notify.message import failed_abis, size_and_change
from agent.notify.text import clip, one_line
from agent.units import format_duration, format_size

_STATES = {  # on GitHub and Gitea, and on GitLab
    "run.queued": ("pending", "pending"),
    "run.started": ("pending", "running"),
    "run.succeeded": ("success", "success"),
    "run.failed": ("failure", "failed"),
    "run.cancelled": ("error", "canceled"),
    "run.superseded": ("error", "canceled"),
}
_API_PATHS = {
    "github": r"(/api/v3)?/repos/[^/]+/[^/]+",
    "gitlab": r".*/api/v4/projects/[^/]+",
    "gitea": r".*/api/v1/repos/[^/]+/[^/]+",
}


def api_url(notifier: Notifier) -> str:
    """The repository in its forge's API, from its web, clone or API address."""
    forge, url = notifier.kind.removesuffix("-dispatch"), urlsplit(notifier.address)
    origin, path = f"{url.scheme}://{url.netloc}", url.path.rstrip("/")
    if re.fullmatch(_API_PATHS[forge], path):
        return origin + path
    path = path.removesuffix(".git")
    if forge == "gitlab":
        return f"{origin}/api/v4/projects/{quote(unquote(path[1:]), safe='')}"
    prefix, owner, name = path.rsplit("/", 2)
    host = url.netloc.lower().removeprefix("www.")
    if forge == "github" and (host == "github.com" or host.endswith(".ghe.com")):
        return f"https://api.{host}/repos/{owner}/{name}"
    return f"{origin}{prefix}/api/{'v3' if forge == 'github' else 'v1'}/repos/{owner}/{name}"


def context(notifier: Notifier, run: Run) -> str:
    """Tags and pull requests have their own: the commit is usually built on a branch as well."""
    name = f"{notifier.context or f'aar-agent/{run.project}'}/{run.variant}"
    if run.pull_request:
        return f"{name}/pull-request"
    return f"{name}/release" if run.is_tag else name


def status(notice: Notice) -> Request:
    notifier, run = notice.notifier, notice.event.run
    assert run is not None
    state, gitlab_state = _STATES[notice.event.type]
    body = _status(notifier, context(notifier, run), _description(notice.event.type, run))
    body["state"] = gitlab_state if notifier.kind == "gitlab" else state
    if notice.link and len(notice.link) <= 255:
        body["target_url"] = notice.link
    # Without a ref, GitLab refuses a commit that a force push has taken off its branch. But a
    # merge request shows only the statuses of its source branch, which GitLab has to find itself.
    if notifier.kind == "gitlab" and not run.pull_request and len(run.ref_name) <= 255:
        body["ref"] = run.ref_name
    return _call(notifier, f"statuses/{run.commit}", body)


def dispatch(notice: Notice) -> Request:
    event = notice.event
    data = event.data
    # GitHub takes ten top-level keys and 64 KB, so a large run keeps only its short fields.
    if len(encode(data)) > 60_000:
        kept = ("id", "project", "variant", "ref", "commit", "state", "artifact")
        data = {key: data[key] for key in kept if key in data}
    payload = {"id": notice.id, "type": event.type, "url": notice.link, "data": data}
    body = {"event_type": notice.notifier.event_type or event.type, "client_payload": payload}
    return _call(notice.notifier, "dispatches", body)


def newest_commit(notifier: Notifier) -> Request:
    if notifier.kind == "gitlab":
        return _call(notifier, "repository/commits?per_page=1")
    query = "limit=1&stat=false&files=false" if notifier.kind == "gitea" else "per_page=1"
    return _call(notifier, f"commits?{query}")


def gitea_commit(notifier: Notifier, commit: str) -> Request:
    return _call(notifier, f"git/commits/{commit}?stat=false&files=false")


def trial_status(notifier: Notifier, commit: str) -> Request:
    body = _status(notifier, "aar-agent/notify-test", "A test status from aar-agent")
    return _call(notifier, f"statuses/{commit}", body | {"state": "success"})


def judge_github(reply: Reply) -> Verdict:
    limited = reply.retry_after is not None or "rate limit" in reply.text.lower()
    return Verdict.RETRY if reply.status == 403 and limited else exchange.judge(reply)


def judge_gitlab(reply: Reply) -> Verdict:
    if reply.status == 400 and "Cannot transition status" in reply.text:
        return Verdict.DELIVERED  # it has this state already: the first reply was lost
    return Verdict.RETRY if reply.status == 409 else exchange.judge(reply)


def _status(notifier: Notifier, name: str, description: str) -> dict[str, str]:
    # GitHub refuses more than 140 characters, and any that takes four bytes.
    description = clip(re.sub("[\U00010000-\U0010ffff]", "?", one_line(description)), 140)
    return {"name" if notifier.kind == "gitlab" else "context": name, "description": description}


def _description(event_type: str, run: Run) -> str:
    if event_type == "run.succeeded" and run.artifact is not None:
        size = size_and_change(run.artifact.size, run.change)
        if run.pull_request and run.change:
            size = f"{format_size(run.artifact.size)} ({_against_main(run.change)})"
        return f"{size} in {format_duration(run.seconds or 0)}: {run.artifact.coordinates}"
    if event_type == "run.failed":
        if abis := failed_abis(run):
            return f"Failed on {', '.join(abis)}: {run.abis[abis[0]].error or run.error}"
        return run.error or "Failed"
    if event_type == "run.superseded":
        return "Superseded by a newer run"
    return event_type.removeprefix("run.").capitalize()


def _against_main(change: Change) -> str:
    size = f"{format_size(change.size, signed=True)} from" if change.size else "the size of"
    symbols = change.removed_count or len(change.removed_symbols)
    lost = symbols + sum(each.count for each in change.removed)
    return f"{size} main; {lost} removed" if lost else f"{size} main"


def _call(notifier: Notifier, path: str, body: dict[str, Any] | None = None) -> Request:
    assert notifier.token is not None
    scheme = "token" if notifier.kind == "gitea" else "Bearer"
    headers = {"Authorization": f"{scheme} {notifier.token.get_secret_value()}"}
    if notifier.kind.startswith("github"):
        headers["Accept"] = "application/vnd.github+json"
    return Request(f"{api_url(notifier)}/{path}", None if body is None else encode(body), headers)
