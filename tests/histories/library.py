"""A tiny CMake library with an input of every kind, and the edits that can be made to it.

Each input holds a number that ends up in the AAR, mostly as a string such as `header=101`, so a
stale result names its cause. Every mixture of these edits builds, and so does every merge of them.
"""

import json
import re

from tests.support.machine import write

# So few that histories return to earlier states. Most edits keep the file's size.
NUMBERS = ("101", "102", "103", "104", "1005")

CMAKE = """\
cmake_minimum_required(VERSION 3.22)
set(CMAKE_C_COMPILER_FORCED ON)  # spares each of thousands of builds a trial compile
project(tiny C)
set(top ${CMAKE_SOURCE_DIR})

set(CACHED 101 CACHE STRING "")
option(OPTION "" OFF)
file(STRINGS data/strings.txt STRINGS)
file(GLOB parts parts/*.c)
add_library(tiny SHARED src/main.c ${parts})
include(unusual.cmake)
configure_file(config.h.in config.h)
target_include_directories(tiny PRIVATE override include data ${CMAKE_BINARY_DIR})
target_link_options(tiny PRIVATE -Wl,--version-script=${top}/flags/exports.map
  -L${top}/flags ${top}/flags/script.ld @${top}/flags/link.rsp)
"""

# Each of these may read any file, so the daemon keeps least of a build that has one.
UNUSUAL = (
    """execute_process(COMMAND cat ${top}/data/executed.txt OUTPUT_VARIABLE EXECUTED)
execute_process(COMMAND test -x ${top}/tools/plugin RESULT_VARIABLE NOT_EXECUTABLE)
""",
    """add_custom_command(OUTPUT generated.h DEPENDS tools/generate
  COMMAND ${top}/tools/generate ${top}/data/undeclared.txt ${top}/include/value.h > generated.h)
target_sources(tiny PRIVATE src/generated.c generated.h)
""",
    "target_sources(tiny PRIVATE src/embed.c)\n",
    "target_compile_options(tiny PRIVATE @${top}/flags/compile.rsp)\n",
)

MAIN = """\
#include "mark.h"
MARK(source, 101)
MARK(ident, "$Id$")
MARK(response_file, RESPONSE)
MARK(api_level, __ANDROID_MIN_SDK_VERSION__)
#include "value.h"
#include "linked.h"
#include "config.h"
#if __has_include("optional.h")
MARK(has_include, yes)
#endif
""" + "".join(f"int tiny_{number}(void) {{ return {number}; }}\n" for number in NUMBERS)

MARK = """\
#define TEXT(value) #value
#define MARK(name, value) \\
  __attribute__((used, retain)) static const char mark_##name[] = #name "=" TEXT(value);
"""

CONFIG = """\
MARK(template, 101)
MARK(cached, @CACHED@)
MARK(option, @OPTION@)
MARK(strings, @STRINGS@)
MARK(executed, @EXECUTED@)
MARK(not_executable, @NOT_EXECUTABLE@)
MARK(setting, "@SETTING@")
"""

# Apart from main.c, because ccache treats a file with this directive specially.
EMBED = r"""__asm__(".section .rodata.embedded, \"aR\"\n.incbin \"embedded.txt\"\n.byte 0\n.text");
"""

JAVA = "java/org/example/tiny/Tiny.java"
NUMBERED = {
    "CMakeLists.txt": CMAKE,
    "config.h.in": CONFIG,
    "src/main.c": MAIN,
    "include/value.h": "MARK(header, 101)\n",
    "include/left.h": "MARK(left, 101)\n",
    "flags/compile.rsp": "-DRESPONSE=101\n",
    "flags/link.rsp": "-Wl,--defsym=tiny_flag_101=1\n",
    "flags/exports.map": "{ global: tiny_101; tiny_flag_*; tiny_script_*; local: *; };\n",
    "flags/script.ld": "tiny_script_outer_101 = 1;\nINCLUDE included.ld\n",
    "flags/included.ld": "tiny_script_inner_101 = 1;\n",
    "data/embedded.txt": "incbin=101\n",
    "data/strings.txt": "101\n",
    "data/executed.txt": "101",
    "data/undeclared.txt": "101\n",
    "tools/generate": '#!/bin/sh\necho "MARK(script, 101) MARK(read, $(cat "$@" | tr -dc 0-9))"\n',
    "assets/left.txt": "left=101\n$Id$\n",
    "README.md": "Revision 101 changes nothing.\n",
}
FILES = NUMBERED | {
    "VERSION_NUMBER": "1.0.0\n",
    "src/embed.c": EMBED,
    "src/generated.c": '#include "mark.h"\n#include "generated.h"\n',
    "unusual.cmake": "",
    "include/mark.h": MARK,
    "include/right.h": "MARK(right, 101)\n",
    "tools/plugin": "#!/bin/sh\n",
    "assets/right.txt": "right\n",
    "other-assets/other.txt": "other\n",
    JAVA: "package org.example.tiny;\npublic class Tiny { public int number = 101; }\n",
}
LINKS = {"include/linked.h": ("left.h", "right.h"), "assets/linked.txt": ("left.txt", "right.txt")}

PARTS = {f"parts/{n}.c": f'#include "mark.h"\nMARK(part_{n}, __FILE_NAME__)\n' for n in "abc"}
ASSETS = {f"assets/{name}.txt": f"{name}\n" for name in ("one", "two", "deep/three")}
OPTIONAL = {
    "override/value.h": "MARK(shadow, earlier_on_the_path)\n",
    "src/value.h": "MARK(shadow, beside_the_source)\n",
    "include/optional.h": "\n",
    "assets/.gitattributes": "*.txt eol=crlf\n",
}
ALTERNATIVES = {
    "VERSION_NUMBER": ("1.0.0\n", "1.1.0\n", "2.0.0\n"),
    ".gitattributes": ("", "*.txt eol=crlf\n*.c eol=crlf\n", "*.txt ident\n*.c ident\n"),
    ".gitignore": ("", "override/\nparts/\n", "*.txt\n*.h\n"),
}

# With these, CMake reads and writes no file, so the daemon does not configure after an edit.
PLAIN = {
    "CMakeLists.txt": CMAKE.replace("file(STRINGS data/strings.txt STRINGS)\n", "").replace(
        "configure_file(config.h.in config.h)",
        "target_compile_definitions(tiny PRIVATE VALUES=${CACHED}_${OPTION}_${SETTING})",
    ),
    "include/config.h": "#define EXPANDED(value) MARK(values, value)\nEXPANDED(VALUES)\n",
}


def create(folder, plain):
    write(folder, FILES | (PLAIN if plain else {}))
    for name, targets in LINKS.items():
        (folder / name).symlink_to(targets[0])


def settings(number="", min_sdk=24):
    """The text of a settings file."""
    params = [f"-DSETTING={number}"] if number else []
    keys = {"build_params": params, "build_abis": ["x86_64"], "android_min_sdk_version": min_sdk}
    return json.dumps(keys)


def random_settings(chance):
    return settings(chance.choice(("", *NUMBERS[:2])), chance.choice((24, 26)))


# Each edit changes the files in a folder, and says what it did.


def renumber(folder, chance, name=None):
    name = name or chance.choice(list(NUMBERED))
    text = (folder / name).read_text()
    old = re.search("|".join(NUMBERS), text)[0]
    new = chance.choice([number for number in NUMBERS if number != old])
    (folder / name).write_text(text.replace(old, new, 1))
    return f"change {old} to {new} in {name}"


def edit_c(folder, chance):
    return renumber(folder, chance, chance.choice(("src/main.c", "include/value.h")))


def edit_java(folder, chance):
    return renumber(folder, chance, JAVA)


def add_or_remove(folder, chance):
    name, text = chance.choice(list(chance.choice((OPTIONAL, OPTIONAL, PARTS, ASSETS)).items()))
    if (folder / name).exists():
        (folder / name).unlink()
        return f"remove {name}"
    write(folder, {name: text})
    return f"add {name}"


def rename(folder, chance):
    """It may replace another file."""
    names = list(chance.choice((PARTS, ASSETS)))
    if not (present := [name for name in names if (folder / name).exists()]):
        return add_or_remove(folder, chance)
    old = chance.choice(present)
    new = chance.choice([name for name in names if name != old])
    (folder / new).parent.mkdir(exist_ok=True)
    (folder / old).replace(folder / new)
    return f"rename {old} to {new}"


def rewrite(folder, chance):
    name = chance.choice(list(ALTERNATIVES))
    old = (folder / name).read_text() if (folder / name).exists() else ""
    new = chance.choice([text for text in ALTERNATIVES[name] if text != old])
    write(folder, {name: new})
    return f"write {new!r} to {name}"


def change_unusual_step(folder, chance):
    """About half of the time, there is none."""
    old = (folder / "unusual.cmake").read_text()
    new = "" if old and chance.random() < 0.8 else chance.choice(UNUSUAL)
    write(folder, {"unusual.cmake": new})
    return f"write {new[:40]!r} to unusual.cmake"


def flip_option(folder, _chance):
    path = folder / "CMakeLists.txt"
    old, new = ("OFF", "ON") if '"" OFF)' in path.read_text() else ("ON", "OFF")
    path.write_text(path.read_text().replace(f'"" {old})', f'"" {new})'))
    return f"turn the option's default {new}"


def retarget_link(folder, chance):
    name = chance.choice(list(LINKS))
    (target,) = set(LINKS[name]) - {str((folder / name).readlink())}
    (folder / name).unlink()
    (folder / name).symlink_to(target)
    return f"point {name} at {target}"


def flip_executable_bit(folder, _chance):
    path = folder / "tools/plugin"
    path.chmod(path.stat().st_mode ^ 0o111)
    return "flip the executable bit of tools/plugin"


EDITS = {  # and how often each is chosen
    renumber: 26,
    edit_c: 20,
    add_or_remove: 10,
    rewrite: 7,
    rename: 3,
    retarget_link: 3,
    change_unusual_step: 4,
    flip_option: 2,
    flip_executable_bit: 2,
    edit_java: 1,
}
