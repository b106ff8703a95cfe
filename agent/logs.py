"""The daemon's own log: readable on a terminal, JSON lines otherwise, never with a secret."""

import logging
import sys
from typing import Any, TextIO

import structlog
from structlog.typing import EventDict, Processor

from agent import redact

log = structlog.get_logger()
# For those who wait. These lines show on a terminal too, where others of their level do not.
progress = logging.getLogger("agent.progress")
progress.setLevel(logging.INFO)


def configure(stream: TextIO = sys.stderr, level: int = logging.INFO) -> None:
    readable = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    terminal = stream.isatty()
    processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S" if terminal else "iso", utc=not terminal),
        structlog.processors.format_exc_info,
        _mask,
        readable if terminal else structlog.processors.JSONRenderer(),
    ]
    # Libraries log through the standard module; their lines get the same form and masking.
    handler = logging.StreamHandler(stream)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=processors))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.raiseExceptions = False  # a full disk under standard error must not stop a run
    logging.getLogger("agent").setLevel(level)
    structlog.configure(
        processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logging.getLogger("agent"),
    )


def _mask(_logger: Any, _method: str, event: EventDict) -> EventDict:
    return {
        key: value if isinstance(value, int | float | None) else redact.mask(str(value))
        for key, value in event.items()
        if not key.startswith("_")
    }
