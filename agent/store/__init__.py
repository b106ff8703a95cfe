"""The state folder: its database, its cache, and keeping both within bounds."""
