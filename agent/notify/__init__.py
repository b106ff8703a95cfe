"""Telling webhooks, chat rooms and forges what happened."""

from agent.notify.outbox import Outbox

__all__ = ["Outbox"]
