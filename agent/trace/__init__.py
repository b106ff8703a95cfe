"""From a published file, a build id or a crash back to the commit and the line."""
