"""Small Gradle builds, held in memory."""

from agent.gradle.files import Files
from agent.gradle.module import read_module

LIBRARY = {
    "groovy": "apply plugin: 'com.android.library'\n",
    "kotlin": 'plugins { id("com.android.library") }\n',
}


def read(tree, folder="lib"):
    tree = {"settings.gradle": "include ':lib'"} | tree
    return read_module(Files(tree, lambda path: tree[path].encode()), folder)


def groovy(script, tree=None):
    return read({"lib/build.gradle": LIBRARY["groovy"] + script} | (tree or {}))


def kotlin(script, tree=None):
    return read({"lib/build.gradle.kts": LIBRARY["kotlin"] + script} | (tree or {}))
