"""From the user's repository or folder to pinned commits and private checkouts.

The user's tree, index and refs are only ever read.
"""
