"""`res/` and R.txt, against what the real aapt2 makes of the same files."""

import random
import re
from xml.etree import ElementTree

import pytest

from agent.errors import PackageError
from agent.package.symbols import Symbols
from tests.package.samples import aar, compile_java, entries, sample
from tests.support.machine import need, sh, write

FRAMEWORK = "/usr/share/android-framework-res/framework-res.apk"
ANDROID = 'xmlns:android="http://schemas.android.com/apk/res/android"'
RES = {
    "res/values/all.xml": """<!DOCTYPE resources [<!ENTITY who "Café">]>
    <resources xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2">
        <!-- <string name="commented">no</string> -->
        <string name="hello">&who; &amp; <xliff:g id="n">%s</xliff:g><![CDATA[<b>]]></string>
        <string-array name="names"><item>a</item></string-array>
        <plurals name="apples"><item quantity="one">apple</item></plurals>
        <item type="id" name="marker"/>
        <item type="dimen" format="float" name="ratio">1.5</item>
        <color name="red">#f00</color>
        <eat-comment/>
        <style name="Theme.Demo" parent=""><item name="size">1dp</item></style>
        <attr name="size" format="dimension"/>
        <declare-styleable name="Dial">
            <attr name="size"/>
            <attr name="android:text"/>
            <attr name="shape"><enum name="round" value="0"/></attr>
            <attr name="sides"><flag name="near" value="1"/></attr>
        </declare-styleable>
    </resources>""",
    "res/values-de/strings.xml": '<resources><string name="hello">Hallo</string></resources>',
    "res/layout/dial.xml": f"""<FrameLayout {ANDROID} android:id="@+id/frame">
        <View android:id="@+id/needle.tip" android:nextFocusUp="@android:id/list"/>
    </FrameLayout>""",
    "res/raw/words.tar.gz": "<not xml",
    "res/raw/.hidden": "",
    "res/raw/words.txt~": "",
}


def listed(text):
    return {tuple(line.split()[:3]) for line in text.splitlines()}


async def test_an_app_gets_the_symbols_that_r_txt_promises(tmp_path, cache):
    made = entries(await aar(sample(tmp_path / "src", RES, res=("res",)), cache))
    app = write(tmp_path / "app", {name: made[name] for name in made if "META" not in name})
    aapt2, manifest = need("aapt2"), ("--manifest", "AndroidManifest.xml")
    sh(aapt2, "compile", "--dir", "res", "-o", "res.zip", cwd=app)
    link = ("link", "-I", need(FRAMEWORK), "-o", "app.apk", "--output-text-symbols", "linked.txt")
    sh(aapt2, *link, *manifest, "res.zip", cwd=app)
    linked = listed((app / "linked.txt").read_text())
    assert listed(made["R.txt"].decode()) == linked | {("int", "raw", "words")}
    assert "Café & %s<b>" in sh(aapt2, "dump", "strings", "app.apk", cwd=app)
    assert sorted(name for name in made if name.startswith("res/")) == [
        *("res/layout/dial.xml", "res/raw/words.tar.gz"),
        *("res/values-de/values-de.xml", "res/values/values.xml"),
    ]


async def test_r_compiles_with_gradles_names_and_beside_a_keyword(tmp_path, cache):
    files = {
        "res/values/a.xml": """<resources>
            <attr name="a"><flag name="long" value="1"/></attr></resources>""",
        "res/raw/model.tar.gz": "",
        "java/A.java": "package com.example.demo; class A { int a = R.raw.model; }",
    }
    classes = await compile_java(
        sample(tmp_path / "src", files, res=("res",), java=("java",)), cache
    )
    assert list(entries(classes.jar)) == ["com/example/demo/A.class"]


async def test_a_later_folder_wins_and_public_names_go_into_public_txt(tmp_path, cache):
    files = {
        "main/values/a.xml": '<resources><string name="a">old</string><string name="b">b</string>'
        '<public/><public type="string" name="b"/></resources>',
        "main/raw/data.txt": "old",
        "release/values/z.xml": '<resources><string name="a">new</string></resources>',
        "release/raw/data.bin": "new",
    }
    made = entries(await aar(sample(tmp_path / "src", files, res=("main", "release")), cache))
    values = ElementTree.fromstring(made["res/values/values.xml"])
    assert [(each.get("name"), each.text) for each in values] == [("a", "new"), ("b", "b")]
    assert [name for name in made if "raw" in name] == ["res/raw/data.bin"]
    assert made["public.txt"] == b"string b\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"values/a.xml": "<resources>"}, "res/values/a.xml is not well-formed XML"),
        ({"values/a.xml": "<string/>"}, "its root must be <resources>"),
        ({"values/a.xml": "<resources><string/></resources>"}, "a <string> lacks its name"),
        (
            {"raw/a.txt": "", "raw/a.bin": ""},
            "raw/a is in res/raw/a.bin and again in res/raw/a.txt",
        ),
        ({"raw/My-File.txt": ""}, "res/raw/My-File.txt: a resource's name takes a-z"),
        ({"images/a.png": ""}, "images is no folder of resources"),
        (
            {"values/a.xml": "<resources>\n<string name='a'>it's</string></resources>"},
            "aapt2 refuses the resources: res/values/a.xml:2: error: unescaped apostrophe",
        ),
    ],
)
async def test_a_mistake_in_a_resource_is_named(tmp_path, cache, files, message):
    need("aapt2")
    plan = sample(tmp_path / "src", {f"res/{n}": text for n, text in files.items()}, res=("res",))
    with pytest.raises(PackageError, match=re.escape(message)):
        await aar(plan, cache)


def test_symbols_survive_being_written_and_read():
    chance = random.Random(1)

    def name():
        return "".join(chance.choices("aB_.", k=chance.randint(0, 3))).join("nn")

    for _ in range(300):
        symbols = Symbols()
        for _ in range(chance.randrange(6)):
            symbols.add(chance.choice(["id", "attr", "string"]), name())
            symbols.add_styleable(name(), [name() for _ in range(chance.randrange(3))])
        assert Symbols.parse(symbols.listing().decode()) == symbols
