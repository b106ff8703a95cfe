"""Standard Webhooks."""

import base64
import hmac
import time

from agent.config.notify import signing_keys
from agent.notify import exchange
from agent.notify.exchange import Notice, Reply, Request, Verdict, encode


def request(notice: Notice) -> Request:
    notifier, event = notice.notifier, notice.event
    body = encode({"type": event.type, "timestamp": event.timestamp, "data": event.data})
    # Receivers refuse an old timestamp, so each attempt is signed anew.
    timestamp = int(time.time())
    headers = {"webhook-id": notice.id, "webhook-timestamp": str(timestamp)}
    if notifier.secret is not None:
        keys = signing_keys(notifier.secret)
        headers["webhook-signature"] = " ".join(sign(k, notice.id, timestamp, body) for k in keys)
    if notifier.token is not None:
        headers["Authorization"] = f"Bearer {notifier.token.get_secret_value()}"
    return Request(notifier.address, body, headers)


def sign(key: bytes, message_id: str, timestamp: int, body: bytes) -> str:
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def judge(reply: Reply) -> Verdict:
    """A receiver in mid-deployment may answer anything, so only a refusal of the body is final.

    Retrying a refused body would hold up every later event for days.
    """
    verdict = exchange.judge(reply)
    if verdict is Verdict.REFUSED and reply.status not in (400, 413, 415, 422):
        return Verdict.RETRY
    return verdict
