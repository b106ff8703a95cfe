"""The page, the API, push hooks and the embedded repository, over HTTP."""
