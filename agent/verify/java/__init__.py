"""Class files: their native methods, and the constants that reach a call."""
