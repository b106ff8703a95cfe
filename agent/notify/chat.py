"""A message in the markup of each chat service."""

import html
import re
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from agent.notify import exchange
from agent.notify.exchange import Notice, Reply, Request, Verdict, encode
from agent.notify.message import Message, compose
from agent.notify.text import clip, without_domains

_ICONS = {"success": "✅", "failure": "❌", "warning": "⚠️", "info": "🔹"}
_DISCORD_COLOURS = {"success": 0x2DA44E, "failure": 0xCF222E, "warning": 0xD4A72C, "info": 0x6E7781}
_TEAMS_COLOURS = {"success": "Good", "failure": "Attention", "warning": "Warning"}
_TEAMS_LINES = 60  # each costs some 130 bytes of the 28 kB that a card may have
_OPEN = "Open in aar-agent"


def slack(notice: Notice) -> Request:
    message = compose(notice)
    title = html.escape(message.title, quote=False)
    heading = f"<{html.escape(message.link, quote=False)}|{title}>" if message.link else title
    blocks = [_slack_section(f"{_ICONS[message.tone]} *{heading}*")]
    if message.facts:
        facts = "\n".join(f"{label}: {value}" for label, value in message.facts.items())
        text = {"type": "plain_text", "text": _slack_escape(facts, 3000), "emoji": False}
        blocks.append({"type": "section", "text": text})
    if message.excerpt:
        blocks.append(_slack_section(f"```{_slack_escape(message.excerpt, 2990)}```"))
    return Request(notice.notifier.address, encode({"text": title, "blocks": blocks}))


def _slack_section(markup: str) -> dict[str, Any]:
    # Without `verbatim`, Slack looks for addresses and names to turn into links and pings.
    return {"type": "section", "text": {"type": "mrkdwn", "text": markup, "verbatim": True}}


def _slack_escape(text: str, limit: int) -> str:
    """Entities count towards the limit, and the cut must not leave half of one."""
    return re.sub(r"&\w*…$", "…", clip(html.escape(text, quote=False), limit))


def discord(notice: Notice) -> Request:
    message = compose(notice)
    embed: dict[str, Any] = {
        "title": message.title,
        "color": _DISCORD_COLOURS[message.tone],
        "fields": [
            {"name": label, "value": f"`{value}`", "inline": len(value) < 30}
            for label, value in message.facts.items()
        ],
    }
    if message.link:
        # A field, because Discord refuses the whole message if it dislikes the embed's `url`.
        embed["fields"].append({"name": "Details", "value": f"[{_OPEN}]({message.link})"})
    if message.excerpt:
        embed["description"] = f"```\n{message.excerpt}\n```"
    # Unless asked to wait, Discord answers 204 even for a message that it then drops.
    url = urlsplit(notice.notifier.address)
    query = urlencode(dict(parse_qsl(url.query)) | {"wait": "true"})
    body = {"embeds": [embed], "allowed_mentions": {"parse": []}}
    return Request(url._replace(query=query).geturl(), encode(body))


def judge_discord(reply: Reply) -> Verdict:
    """Discord bans addresses that keep calling a deleted webhook."""
    return Verdict.GONE if reply.status == 404 else exchange.judge(reply)


def teams(notice: Notice) -> Request:
    message = compose(notice)
    colour = _TEAMS_COLOURS.get(message.tone, "Default")
    # A TextRun is literal, where a TextBlock or a FactSet would read Markdown.
    rows = [[_run(message.title, weight="Bolder", size="Medium", color=colour)]]
    rows += [[_run(f"{k}: ", weight="Bolder"), _run(v)] for k, v in message.facts.items()]
    body = [{"type": "RichTextBlock", "inlines": row, "spacing": "Small"} for row in rows]
    # A card keeps neither the line breaks nor the runs of spaces within a text.
    lines = message.excerpt.split("\n", _TEAMS_LINES - 1) if message.excerpt else []
    for number, line in enumerate(lines):
        kept = re.sub(r"^ +| {2,}|^$", lambda gap: "\xa0" * max(1, len(gap[0])), line)
        inlines, spacing = [_run(kept, fontType="Monospace")], "None" if number else "Small"
        body.append({"type": "RichTextBlock", "inlines": inlines, "spacing": spacing})
    card: dict[str, Any] = {
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": body,
    }
    if message.link:
        card["actions"] = [{"type": "Action.OpenUrl", "title": _OPEN, "url": message.link}]
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return Request(
        notice.notifier.address, encode({"type": "message", "attachments": [attachment]})
    )


def _run(text: str, **style: str) -> dict[str, str]:
    return {"type": "TextRun", "text": text, **style}


def google_chat(notice: Notice) -> Request:
    message = compose(notice)
    message = replace(message, excerpt=without_domains(message.excerpt))
    text = _markdown(message, bold="*", link=f"<{message.link}|{_OPEN}>")
    return Request(notice.notifier.address, encode({"text": text}))


def mattermost(notice: Notice) -> Request:
    message = compose(notice)
    text = _markdown(message, bold="**", link=f"[{_OPEN}]({message.link})")
    return Request(notice.notifier.address, encode({"text": text}))


def _markdown(message: Message, *, bold: str, link: str) -> str:
    lines = [f"{_ICONS[message.tone]} {bold}{message.title}{bold}"]
    lines += [f"{label}: `{value}`" for label, value in message.facts.items()]
    if message.excerpt:
        lines.append(f"```\n{message.excerpt}\n```")
    if message.link:
        lines.append(link)
    return "\n".join(lines)
