"""Telling webhooks, chat rooms and forges what happened."""
