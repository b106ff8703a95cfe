"""One run, as named steps that take what they use and return what they make."""
