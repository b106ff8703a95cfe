"""Every other service, through the optional Apprise library."""

import logging
import re

from agent.notify import exchange
from agent.notify.exchange import TIMEOUT, Notice, Reply, SendResult, Verdict
from agent.notify.message import compose
from agent.notify.text import without_domains


def send(notice: Notice) -> SendResult:
    """Blocks."""
    import apprise

    # Its log lines quote parts of the URL.
    logging.getLogger(apprise.LOGGER_NAME).propagate = False
    client = apprise.Apprise()
    if not client.add(notice.notifier.address):
        return SendResult(Verdict.REFUSED, "Apprise does not understand `url`; check its form")
    message = compose(notice)
    lines = [f"{label}: {value}" for label, value in message.facts.items()]
    lines += filter(None, [without_domains(message.excerpt), message.link])
    result = client.notify(
        "\n".join(lines) or message.title,
        title=message.title if lines else "",
        notify_type=message.tone,
        body_format="text",
        timeout=TIMEOUT,
        log_level=logging.WARNING,
    )
    if result:
        return SendResult(Verdict.DELIVERED, "sent")
    # Apprise has no field for the status code: only its log tells a refusal from an outage.
    said = " ".join(entry.message for entry in result.logs())
    if code := re.search(r"error=([3-5]\d\d)\b", said):
        return SendResult(exchange.judge(Reply(int(code[1]))), f"HTTP {code[1]}")
    return SendResult(Verdict.RETRY, f"could not reach the service ({result.status.name.lower()})")
