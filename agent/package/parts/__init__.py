"""What an AAR is made of. A new part is a subclass of `Part` in a file here, named below."""

# In the order in which they are made: each sees what those before it have added.
AAR_PARTS = (
    "jars:Jars",
    "java:Java",
    "java:Javadoc",
    "manifest:Manifest",
    "keep_rules:KeepRules",
    "assets:Assets",
    "libraries:Libraries",
    "libraries:DebugSymbols",
    "headers:Headers",
    "prefab:Prefab",
)
