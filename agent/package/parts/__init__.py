"""What an AAR is made of. A new part is a subclass of `Part` in a file here, named below."""

# In the order in which they are made: each sees what those before it have added.
AAR_PARTS = (
    "dependencies:Dependencies",
    "platform:Platform",
    "jars:Jars",
    "manifest:Manifest",
    "resources:Resources",
    "build_config:BuildConfig",
    "aidl:Aidl",
    "generate:Generate",
    "java:Java",
    "java:Javadoc",
    "resources:SymbolList",
    "assets:Assets",
    "libraries:Libraries",
    "libraries:DebugSymbols",
    "keep_rules:KeepRules",
    "headers:Headers",
    "prefab:Prefab",
)
