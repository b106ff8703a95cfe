"""Getting started: writing a configuration for a tree, and checking one without building."""
