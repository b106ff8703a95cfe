"""Maven dependencies: which files they are, and getting those."""
