"""Maven dependencies: which are compiled against, and how they are fetched."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from agent.backoff import Backoff
from agent.config.pom import Dependency
from agent.config.repository import Repository
from agent.errors import PackageError
from agent.package.parts.base import Stage
from tests.package.samples import entries, sample
from tests.support.machine import until
from tests.support.maven import MavenFolder, needs, zipped


@pytest.fixture
def maven(tmp_path):
    return MavenFolder(tmp_path / "maven")


@pytest.fixture
def resolve(tmp_path, cache, maven):
    async def resolve(*wanted, repositories=None, fresh=False):
        listed = repositories or [{"url": str(maven.folder)}]
        plan = sample(
            tmp_path / "src",
            dependencies=tuple(map(Dependency.model_validate, wanted)),
            repositories=tuple(map(Repository.model_validate, listed)),
        )
        draft = plan.draft(cache, fresh=fresh)
        draft = replace(draft, assembly=replace(draft.assembly, retry=Backoff(0, 0, attempts=2)))
        return (await draft.advance(Stage.DEPENDENCIES)).contents

    return resolve


@pytest.fixture
async def server(maven):
    """Serves the folder, unless `script` has an answer."""
    state = SimpleNamespace(requests=[], script=lambda request: None)

    async def handle(request):
        state.requests.append(request)
        if (answer := state.script(request)) is not None:
            return await answer if asyncio.iscoroutine(answer) else answer
        file = maven.folder / request.path[1:]
        return web.Response(body=file.read_bytes()) if file.is_file() else web.Response(status=404)

    app = web.Application()
    app.router.add_get("/{path:.*}", handle)
    async with TestServer(app, host="127.0.0.1") as running:
        state.url, state.stop = str(running.make_url("")), running.close
        state.listed = [{"url": state.url}]
        yield state


def names(contents):
    return [str(library.coordinates) for library in contents.libraries]


def table(coordinates, **keys):
    return dict(zip(("group", "artifact", "version"), coordinates.split(":"), strict=False)) | keys


def managing(*dependencies):
    inner = f"<dependencies>{''.join(dependencies)}</dependencies>"
    return f"<dependencyManagement>{inner}</dependencyManagement>"


async def test_only_what_a_dependency_offers_to_compile_against_comes_along(maven, resolve):
    hidden = [needs(f"g:{scope}:1", scope=scope) for scope in ("runtime", "test", "provided")]
    maven.add("g:a:1", needs("g:b:1"), needs("g:optional:1", optional="true"), *hidden)
    maven.add("g:b:1", needs("g:a:1"), packaging="bundle")
    maven.add("g:c:1")
    direct = table("g:a:1", scope="runtime"), table("g:c:1", scope="provided")
    assert names(await resolve(*direct)) == ["g:a:1", "g:c:1", "g:b:1"]


async def test_the_highest_version_wins_with_its_own_dependencies(maven, resolve):
    maven.add("g:a:1", needs("g:shared:[1.10]"))
    maven.add("g:shared:1.9", needs("g:old:1"))
    maven.add("g:shared:1.10", needs("g:new:1"))
    maven.add("g:old:1")
    maven.add("g:new:1")
    assert names(await resolve("g:shared:1.9", "g:a:1")) == ["g:shared:1.10", "g:a:1", "g:new:1"]


@pytest.mark.parametrize(("wanted", "chosen"), [("[1,2)", "1.10"), ("1.+", "1.10"), ("+", "2")])
async def test_a_range_gives_its_highest_release(maven, resolve, wanted, chosen):
    for version in ("1.9", "1.10", "1.11-SNAPSHOT", "2"):
        maven.add(f"g:a:{version}")
    assert names(await resolve(f"g:a:{wanted}")) == [f"g:a:{chosen}"]


async def test_boms_parents_and_properties_supply_versions(maven, resolve):
    maven.add("g:bom:1", packaging="pom", more=managing(needs("g:a:2")))
    properties = "<properties><b>3</b></properties>"
    maven.add("g:parent:1", packaging="pom", more=properties + managing(needs("g:b:${b}")))
    parent = needs("g:parent:1").replace("dependency>", "parent>")
    maven.add("g:a:2", needs("g:b"), needs("g:c:${project.parent.version}"), more=parent)
    maven.add("g:b:3")
    maven.add("g:c:1", more="<name>S&oslash;ren</name>")
    assert names(await resolve(table("g:bom:1", scope="import"), table("g:a"))) == [
        "g:a:2",
        "g:b:3",
        "g:c:1",
    ]


async def test_a_bom_holds_for_either_type_and_raises_a_lower_version(maven, resolve):
    managed = managing(needs("g:a:2"), needs("g:b:2", type="aar"), needs("g:c:2"))
    maven.add("g:bom:1", packaging="pom", more=managed)
    for coordinates in ("g:a:2", "g:b:2", "g:c:1", "g:c:2"):
        maven.add(coordinates, packaging="aar")
    wanted = table("g:bom:1", scope="import"), table("g:a", type="aar"), table("g:b"), "g:c:1"
    assert names(await resolve(*wanted)) == ["g:a:2", "g:b:2", "g:c:2"]


async def test_a_relocation_is_followed_and_a_jar_beside_a_pom_is_used(maven, resolve):
    moved = "<relocation><groupId>new</groupId></relocation>"
    maven.add("g:a:1", more=f"<distributionManagement>{moved}</distributionManagement>").unlink()
    maven.add("new:a:1", packaging="pom")
    maven.put("new/a/1/a-1.jar", zipped({}))
    assert names(await resolve("g:a:1")) == ["new:a:1"]


async def test_a_later_repository_serves_only_what_an_earlier_one_lacks(
    maven, resolve, server, tmp_path
):
    later = MavenFolder(tmp_path / "later")
    both = [*server.listed, {"url": str(later.folder)}]
    later.add("g:a:1")
    later.add("g:b:1")
    await resolve("g:a:1", repositories=both)
    server.script = lambda _: web.Response(status=503)
    assert names(await resolve("g:a:1", repositories=both)) == ["g:a:1"]
    with pytest.raises(PackageError, match=r"b-1.pom answered 503"):
        await resolve("g:b:1", repositories=both)


async def test_what_was_missing_is_found_once_it_is_published(maven, resolve, server):
    with pytest.raises(PackageError, match="No repository has"):
        await resolve("g:a:1", repositories=server.listed)
    maven.add("g:a:1")
    assert names(await resolve("g:a:1", repositories=server.listed)) == ["g:a:1"]


async def test_exclusions_and_a_pom_that_only_points_elsewhere(maven, resolve):
    maven.add("g:a:1", needs("g:a-jvm:1"), packaging="pom")
    maven.add("g:a-jvm:1", needs("unwanted:x:1"))
    assert names(await resolve(table("g:a:1", exclusions="unwanted:*"))) == ["g:a-jvm:1"]


async def test_an_aar_is_known_by_its_packaging_and_offers_all_its_jars(maven, resolve):
    inner = {"classes.jar": zipped({"A": ""}), "libs/b.jar": zipped({"B": ""})}
    maven.add("g:a:1", packaging="aar", entries=inner)
    (library,) = (await resolve("g:a:1")).libraries
    assert [list(entries(jar)) for jar in library.jars] == [["A"], ["B"]]


@pytest.mark.parametrize(
    ("dependency", "message"),
    [
        (
            needs("g:gone:1"),
            "No repository has gone-1.pom, of g:gone:1, which `dependencies` names",
        ),
        (needs("g:b:[5,)"), r"No repository lists a release of g:b that fits \[5,\)"),
        (needs("g:b"), "cannot be resolved: No version available for dependency g:b"),
        (needs("g:b:${unset}"), r"names 'g:b:\${unset}', which are no Maven coordinates"),
        (needs("g:b:../../.."), "which are no Maven coordinates"),
        ("<dependency>", "The POM of g:a:1 is not well-formed XML"),
    ],
)
async def test_a_pom_that_cannot_be_followed_is_an_error(maven, resolve, dependency, message):
    maven.add("g:a:1", dependency)
    with pytest.raises(PackageError, match=message):
        await resolve("g:a:1")


async def test_parents_that_form_a_ring_are_an_error(maven, resolve):
    for child, parent in ("ab", "bc", "cb"):
        maven.add(f"g:{child}:1", more=needs(f"g:{parent}:1").replace("dependency>", "parent>"))
    with pytest.raises(PackageError, match="is among its own parents"):
        await resolve("g:a:1")


async def test_a_file_that_does_not_match_its_checksum_is_refused(maven, resolve, server):
    maven.add("g:a:1").write_bytes(zipped({"other": ""}))
    with pytest.raises(PackageError, match=r"a-1.jar does not match a-1.jar.sha1"):
        await resolve("g:a:1")
    with pytest.raises(PackageError, match=r"a-1.jar does not match its sha1 checksum"):
        await resolve("g:a:1", repositories=server.listed)
    (maven.folder / "g/a/1/a-1.jar.sha1").unlink()
    assert names(await resolve("g:a:1", repositories=server.listed)) == ["g:a:1"]


async def test_a_release_is_downloaded_once_and_again_if_damaged(maven, resolve, server):
    original = maven.add("g:a:1").read_bytes()
    (library,) = (await resolve("g:a:1", repositories=server.listed)).libraries
    server.requests.clear()
    await resolve("g:a:1", repositories=server.listed)
    assert server.requests == []
    library.file.write_bytes(b"damaged")
    library.jars[0].write_bytes(b"damaged")
    (library,) = (await resolve("g:a:1", repositories=server.listed)).libraries
    assert library.jars[0].read_bytes() == original


async def test_a_snapshot_is_followed_and_everything_works_offline(maven, resolve, server):
    maven.add("g:b:1")
    for stamp in ("20260101.000000-1", "20260102.000000-2"):
        maven.add("g:a:1-SNAPSHOT", needs("g:b:[1,)"), stamp=stamp)
        online = await resolve("g:a:1-SNAPSHOT", repositories=server.listed)
        assert entries(online.libraries[0].jars[0])["note"].decode().endswith(stamp)
    await server.stop()
    offline = await resolve("g:a:1-SNAPSHOT", repositories=server.listed, fresh=True)
    assert offline.libraries == online.libraries
    assert offline.warnings == (f"{server.url} failed, so earlier downloads from it are used.",)
    with pytest.raises(PackageError, match=r"c-1.pom: cannot connect.*Check `repositories`"):
        await resolve("g:c:1", repositories=server.listed)


async def test_a_server_that_fails_once_is_asked_again(maven, resolve, server):
    maven.add("g:a:1")
    server.script = lambda _: web.Response(status=503) if len(server.requests) == 1 else None
    assert names(await resolve("g:a:1", repositories=server.listed)) == ["g:a:1"]


async def test_credentials_go_to_their_repository_alone(maven, resolve, server):
    maven.add("g:a:1")

    async def redirect(request):
        if request.headers.get("Private-Token") != "hunter22":
            return web.Response(status=401)
        raise web.HTTPFound(f"{server.url}{request.path}")

    app = web.Application()
    app.router.add_get("/{path:.*}", redirect)
    async with TestServer(app, host="127.0.0.1") as front:
        private = {"url": str(front.make_url("")), "header": "Private-Token", "token": "wrong-one"}
        with pytest.raises(PackageError, match=r"answered 401\. Check that repository's"):
            await resolve("g:a:1", repositories=[private])
        found = await resolve("g:a:1", repositories=[private | {"token": "hunter22"}])
    assert names(found) == ["g:a:1"]
    assert {request.headers.get("Private-Token") for request in server.requests} == {None}


async def test_a_silent_server_holds_up_nothing_once_the_run_is_cancelled(maven, resolve, server):
    maven.add("g:a:1")
    server.script = lambda _: asyncio.Event().wait()
    waiting = asyncio.create_task(resolve("g:a:1", repositories=server.listed))
    await until(lambda: server.requests)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    server.script = lambda _: None
    assert names(await resolve("g:a:1", repositories=server.listed)) == ["g:a:1"]
