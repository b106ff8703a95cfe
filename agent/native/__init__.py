"""From an ABI's request to its result, on this machine: cache, checkout, recipe, stripping."""
