"""The sample project, and what `aar-agent demo` does around it."""
