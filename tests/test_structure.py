"""The rules of docs/architecture.md that a program can check."""

import ast
import re
import sys
from collections import Counter

import pytest

from agent import recipes
from agent.config.project import Project
from agent.package.formats import PARTS_WITH_KEYS
from tests.conftest import ROOT
from tests.support.machine import sh

ARCHITECTURE = (ROOT / "docs/architecture.md").read_text()
# The first column of the page's table of parts, from top to bottom.
LAYERS = [
    name
    for cell in re.findall(r"^\| (`[^|]+)\|", ARCHITECTURE.split("## ")[1], re.MULTILINE)
    for name in re.findall(r"`(\w+)", cell)
]


def imports():
    """Each module that each part imports."""
    for path in ROOT.glob("agent/**/*.py"):
        part = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for node in () if part.startswith("__") else ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((part, f"{node.module}.{alias.name}") for alias in node.names)


def test_imports_point_down():
    ours = {(part, name.split(".")[1]) for part, name in imports() if name.startswith("agent.")}
    upward = {(a, b) for a, b in ours if b != "__version__" and LAYERS.index(b) < LAYERS.index(a)}
    assert upward == set()


def test_only_one_part_spawns_and_only_one_talks_to_the_terminal():
    def users_of(module):
        return {part for part, name in imports() if name.split(".")[0] == module}

    assert (users_of("subprocess"), users_of("click")) == ({"process"}, {"cli"})


def test_no_recipe_or_part_takes_the_name_or_a_key_of_another():
    assert len(recipes.RECIPES) == len(recipes._CLASSES)
    owners = (Project, *recipes.RECIPES.values(), *PARTS_WITH_KEYS)
    keys = Counter(key for owner in owners for key in owner.model_fields)
    assert [key for key, count in keys.items() if count > 1] == []


@pytest.mark.parametrize("owner", [*recipes.RECIPES.values(), *PARTS_WITH_KEYS])
def test_each_key_of_a_recipe_or_part_has_a_default_and_each_source_path_is_checked(owner):
    fields = owner.model_fields
    assert [key for key in fields if fields[key].is_required()] == []
    for key in (k for k, f in fields.items() if "_inside_source" in f"{f.annotation}{f.metadata}"):
        value = {"name": "somewhere"} if fields[key].default == {} else "somewhere"
        named = owner.model_construct(**{key: value}).paths()
        assert key in [path.key for path in named], "add it to `reads`"


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [(p, to) for p in pages for to in re.findall(r"\]\((?!http)([^)#]+)", p.read_text())]
    assert [(page.name, to) for page, to in links if not (page.parent / to).exists()] == []
    assert {page.name for page in pages[1:]} <= {to.removeprefix("docs/") for _, to in links}


@pytest.mark.heavy
def test_every_file_that_defines_a_test_is_collected():
    listing = sh(sys.executable, "-m", "pytest", "--collect-only", "-q", "-m", "", cwd=ROOT)
    collected = set(re.findall(r"^(\S+\.py)::", listing, re.MULTILINE))
    written = {
        str(path.relative_to(ROOT))
        for path in ROOT.glob("tests/**/*.py")
        if re.search(r"^ *(async )?def test_", path.read_text(), re.MULTILINE)
    }
    assert written - collected == set()
