"""What is safe to use at any API level, mostly because the app's build supplies it."""

from agent.verify.java.classfile import Ref

_UNSIGNED = "compareUnsigned divideUnsigned remainderUnsigned toUnsignedString"
_MATH = """absExact addExact decrementExact floorDiv floorMod incrementExact multiplyExact
multiplyFull multiplyHigh negateExact nextDown subtractExact toIntExact"""
_SMALL_INTEGER = "compare compareUnsigned hashCode toUnsignedInt toUnsignedLong"
_FLOATING = "hashCode isFinite max min sum"
_OPTIONAL = "ifPresentOrElse isEmpty or orElseThrow stream"

# D8 rewrites the calls of these methods, in all their overloads, with nothing to switch on.
_METHODS = {
    "android/content/ContentProviderClient": "close",
    "android/content/res/TypedArray": "close",
    "android/drm/DrmManagerClient": "close",
    "android/media/MediaDrm": "close",
    "android/media/MediaMetadataRetriever": "close",
    "android/util/SparseArray": "set",
    "java/lang/Boolean": "compare hashCode logicalAnd logicalOr logicalXor",
    "java/lang/Byte": _SMALL_INTEGER,
    "java/lang/CharSequence": "compare",
    "java/lang/Character": "compare hashCode toString",
    "java/lang/Double": _FLOATING,
    "java/lang/Float": _FLOATING,
    "java/lang/Integer": f"""compare hashCode max min sum parseInt parseUnsignedInt toUnsignedLong
        {_UNSIGNED}""",
    "java/lang/Long": f"compare hashCode max min sum parseLong parseUnsignedLong {_UNSIGNED}",
    "java/lang/Math": _MATH,
    "java/lang/Short": _SMALL_INTEGER,
    "java/lang/StrictMath": _MATH,
    "java/lang/String": "isBlank join repeat strip stripLeading stripTrailing",
    "java/lang/ThreadLocal": "withInitial",
    "java/lang/Throwable": "addSuppressed getSuppressed",
    "java/lang/reflect/Method": "getParameterCount",
    "java/util/Collections": "emptyEnumeration emptyIterator emptyListIterator",
    "java/util/List": "copyOf of",
    "java/util/Map": "copyOf entry of ofEntries",
    "java/util/Objects": """checkFromIndexSize checkFromToIndex checkIndex compare deepEquals equals
        hash hashCode isNull nonNull requireNonNull requireNonNullElse requireNonNullElseGet
        toString""",
    **{f"java/util/Optional{kind}": _OPTIONAL for kind in ("", "Int", "Long", "Double")},
    "java/util/Set": "copyOf of",
    "java/util/function/Predicate": "not",
    "java/util/stream/Stream": "ofNullable",
}
_BACKPORTED = {(owner, name) for owner, names in _METHODS.items() for name in names.split()}
# D8 replaces the first, and Android had the second long before its SDK showed it.
_CLASSES = ("java/lang/Record", "java/lang/AutoCloseable")
# What an app gets besides, once it has enabled core library desugaring.
_CORE_LIBRARY = ("java/time/", "java/util/", "java/nio/", "java/io/", "java/lang/Iterable")


def is_backported(ref: Ref, *, with_core_library: bool) -> bool:
    if with_core_library and ref.owner.startswith(_CORE_LIBRARY):
        return True
    # Some need a type of API 24, such as a lambda's. That is reported where the object is made.
    return ref[:2] in _BACKPORTED or ref.owner in _CLASSES
