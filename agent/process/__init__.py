"""The only code that starts processes.

`tool` runs helpers whose output we read (git, javac); `supervise` runs users' builds.
"""
