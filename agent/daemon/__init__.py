"""Wires the parts together, and keeps them alive: signals, reload and stopping."""

from agent.daemon.daemon import Daemon, serve

__all__ = ["Daemon", "serve"]
