"""Stand-ins for the hosted services. Each enforces the limits that its service documents."""

import json
import re

from tests.notify.samples import COMMIT, TOKEN
from tests.support.receiver import Answer


def length(text):
    """In UTF-16 units: the strictest reading of "characters"."""
    return len(text.encode("utf-16-le")) // 2


def slack(request):
    body = request.json
    if not body.get("text"):
        return Answer(400, "no_text")
    sections = [block["text"]["text"] for block in body.get("blocks", ())]
    fits = len(sections) <= 50 and all(0 < length(text) <= 3000 for text in sections)
    if not fits or length(body["text"]) > 4000:
        return Answer(400, "invalid_payload")
    return Answer(200, "ok")


def discord(request):
    embeds = request.json["embeds"]
    parts = []
    for embed in embeds:
        parts += [(embed["title"], 256), (embed.get("description", " "), 4096)]
        for field in embed["fields"]:
            parts += [(field["name"], 256), (field["value"], 1024)]
    if (
        len(embeds) > 10
        or any(len(embed["fields"]) > 25 for embed in embeds)
        or any(not 0 < length(text) <= limit for text, limit in parts)
        or sum(length(text) for text, _ in parts) > 6000
    ):
        return Answer(400, '{"message": "Invalid Form Body"}')
    return Answer(200, '{"id": "1"}') if "wait=true" in request.path else 204


def teams(request):
    if len(request.body) > 28_000:
        return 413
    [attachment] = request.json["attachments"]
    shape = (request.json["type"], attachment["contentType"], attachment["content"]["type"])
    wanted = ("message", "application/vnd.microsoft.card.adaptive", "AdaptiveCard")
    return 202 if shape == wanted and attachment["content"]["body"] else 400


def google_chat(request):
    return Answer(200, "{}") if request.json.get("text") and len(request.body) <= 32_000 else 400


def mattermost(request):
    return Answer(200, "ok") if 0 < length(request.json.get("text", "")) <= 16_383 else 400


CHATS = {
    "slack": slack,
    "discord": discord,
    "teams": teams,
    "google-chat": google_chat,
    "mattermost": mattermost,
}


class Forge:
    """The repository team/demo, which has one commit."""

    api = ""
    scheme = "Bearer"
    commits = "commits"
    commit_key = "sha"
    name_key = "context"
    states = ("pending", "success", "failure", "error")

    def __init__(self):
        self.statuses = {}  # the latest of each name
        self.dispatches = []

    def __call__(self, request):
        if request.headers.get("authorization") != f"{self.scheme} {TOKEN}":
            return Answer(401, '{"message": "Bad credentials"}')
        path = request.path.partition("?")[0]
        if (request.method, path) == ("GET", f"{self.api}/{self.commits}"):
            return Answer(200, json.dumps([{self.commit_key: COMMIT}]))
        if path == f"{self.api}/git/commits/{COMMIT}":
            return Answer(200, json.dumps({"sha": COMMIT}))
        if path == f"{self.api}/dispatches":
            return self.dispatch(request.json)
        if not path.startswith(f"{self.api}/statuses/"):
            return Answer(404, '{"message": "Not Found"}')
        if not path.endswith(COMMIT):
            return self.unknown_commit
        status = request.json
        if refusal := self.refusal(status) if status["state"] in self.states else 422:
            return refusal
        self.statuses[status[self.name_key]] = status
        return Answer(201, json.dumps(status))

    def refusal(self, status):
        return None

    def dispatch(self, body):
        return 404


class GitHub(Forge):
    api = "/api/v3/repos/team/demo"
    unknown_commit = Answer(422, '{"message": "No commit found for SHA"}')

    def refusal(self, status):
        text = status["description"]
        return 422 if len(text) > 140 or re.search("[^\0-\uffff]", text) else None

    def dispatch(self, body):
        payload = body["client_payload"]
        size = len(json.dumps(payload, ensure_ascii=False).encode())
        if len(body["event_type"]) > 100 or len(payload) > 10 or size >= 64_000:
            return 422
        self.dispatches.append(body)
        return 204


class GitLab(Forge):
    api = "/api/v4/projects/team%2Fdemo"
    commits = "repository/commits"
    commit_key = "id"
    name_key = "name"
    states = ("pending", "running", "success", "failed", "canceled", "skipped")
    unknown_commit = Answer(404, '{"message": "404 Commit Not Found"}')

    def refusal(self, status):
        if any(len(status.get(key, "")) > 255 for key in ("ref", "target_url", "description")):
            return 400
        move = (self.statuses.get(status["name"], {}).get("state"), status["state"])
        if move in {("pending", "pending"), ("running", "running"), ("running", "pending")}:
            return Answer(400, '{"message": "Cannot transition status"}')
        return None


class Gitea(Forge):
    api = "/api/v1/repos/team/demo"
    scheme = "token"
    unknown_commit = Answer(500, '{"message": ""}')


FORGES = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}
