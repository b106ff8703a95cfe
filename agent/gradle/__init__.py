"""Reads Gradle builds without running them. All of it blocks.

`tokens` and `parser` turn a script into `syntax`. `interpreter` evaluates that against the objects
of `project`, which record what the script sets. `module` says what those records mean for an AAR.
"""
