"""Names from a file, as messages show them."""

from collections.abc import Sequence


def printable(text: str, limit: int = 1000) -> str:
    """Names come from the file, and end up in terminals and chat."""
    text = text if len(text) <= limit else text[:limit] + "..."
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def first_few(names: Sequence[str]) -> str:
    more = f" and {len(names) - 4} more" if names[4:] else ""
    return f"{', '.join(names[:4])}{more}"
