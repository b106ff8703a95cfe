"""Wires the parts together, and keeps them alive: signals, reload and stopping."""
