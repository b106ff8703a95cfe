"""Real servers, on loopback, for as long as a `with` block lasts."""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.machine import free_port, need, sh, wait_for

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, method="GET", body=None, headers=None):
    """The status and the body of one request. The status is 0 if nobody answers."""
    request = urllib.request.Request(url, body, headers or {}, method=method)
    try:
        with _direct.open(request, timeout=60) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()
    except OSError:
        return 0, b""


@contextmanager
def _home():
    """Not under tmp_path, which servers that give up root cannot enter."""
    with tempfile.TemporaryDirectory(prefix="aar-test-server-") as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


@contextmanager
def _running(argv, home, ready, env=None):
    log = home / "output.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            argv, cwd=home, env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        wait_for(lambda: server.poll() is not None or ready(), timeout=180)
        assert server.poll() is None, log.read_text()[-4000:]
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@dataclass
class Nginx:
    url: str
    port: int
    root: Path  # the files that it serves
    log: Path  # a line per request: method, path, status
    username: str = "ci"
    password: str = "nginx-password"


@contextmanager
def nginx(*, certificate=None, max_body="0"):
    """A WebDAV folder that anyone reads and one user writes. `certificate`: PEM, with its key."""
    with _home() as home:
        port = free_port()
        url = f"{'https' if certificate else 'http'}://127.0.0.1:{port}"
        server = Nginx(url, port, home / "root", home / "access.log")
        server.root.mkdir()
        server.root.chmod(0o777)
        (home / "users").write_text(f"{server.username}:{{PLAIN}}{server.password}\n")
        tls = f"ssl_certificate {certificate}; ssl_certificate_key {certificate};"
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (home / "nginx.conf").write_text(f"""
            daemon off; pid nginx.pid; events {{}}
            http {{
                log_format short '$request_method $uri $status'; access_log access.log short;
                {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                server {{
                    listen 127.0.0.1:{port} {"ssl; " + tls if certificate else ";"}
                    location / {{
                        root root; client_max_body_size {max_body};
                        dav_methods PUT; create_full_put_path on; dav_access all:r;
                        limit_except GET {{ auth_basic maven; auth_basic_user_file users; }}
                    }}
                }}
            }}""")
        argv = [need("nginx"), "-p", home, "-e", "stderr", "-c", home / "nginx.conf"]
        with _running(argv, home, lambda: _listens(port)):
            yield server


@contextmanager
def reverse_proxy(port, path, upstream):
    """nginx, showing the port `upstream` under `path`. It answers 502 while that is closed."""
    with _home() as home:
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (home / "nginx.conf").write_text(f"""
            daemon off; pid nginx.pid; events {{}}
            http {{
                access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                server {{
                    listen 127.0.0.1:{port};
                    location {path}/ {{ proxy_pass http://127.0.0.1:{upstream}/; }}
                }}
            }}""")
        argv = [need("nginx"), "-p", home, "-e", "stderr", "-c", home / "nginx.conf"]
        with _running(argv, home, lambda: _listens(port)):
            yield f"http://127.0.0.1:{port}"


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass
class Seaweed:
    endpoint: str
    port: int
    bucket: str = "maven"
    access_key_id: str = "test-key"
    secret_access_key: str = "test-secret-key"


@contextmanager
def seaweedfs():
    """S3 with one bucket, which anyone reads at `<endpoint>/<bucket>`."""
    with _home() as home:
        ports = dict(zip(("master", "volume", "filer", "s3"), _port_pairs(4), strict=True))
        server = Seaweed(f"http://127.0.0.1:{ports['s3']}", ports["s3"])
        keys = {"accessKey": server.access_key_id, "secretKey": server.secret_access_key}
        identities = [
            {"name": "ci", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]},
            {"name": "anonymous", "actions": ["Read"]},
        ]
        (home / "s3.json").write_text(json.dumps({"identities": identities}))
        argv = [need("weed"), "server", f"-dir={home}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        argv += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100"]
        argv += ["-s3", "-s3.port.iceberg=0", f"-s3.config={home / 's3.json'}"]
        argv += [f"-{part}.port={port}" for part, port in ports.items()]
        # Writing through the filer creates the bucket, and shows that a volume is ready.
        first = f"http://127.0.0.1:{ports['filer']}/buckets/{server.bucket}/ready"

        def ready():
            readable = f"{server.endpoint}/{server.bucket}/ready"
            return fetch(first, "PUT", bytes(4096))[0] == 201 and fetch(readable)[0] == 200

        with _running(argv, home, ready):
            yield server


def _port_pairs(count):
    """Free ports whose gRPC twins, 10000 higher, are free too and below the ephemeral range."""
    ports = []
    with ExitStack() as stack:
        while len(ports) < count:
            port = random.SystemRandom().randrange(12000, 22000)
            with suppress(OSError):
                for each in (port, port + 10000):
                    stack.enter_context(socket.socket()).bind(("127.0.0.1", each))
                ports.append(port)
    return ports


@dataclass
class Gitea:
    url: str
    port: int
    token: str
    username: str = "ci"
    password: str = "gitea-password"

    @property
    def maven_url(self):
        return f"{self.url}/api/packages/{self.username}/maven"

    def api(self, method, path, document=None):
        """Call `/api/v1<path>` as the user, and return the JSON."""
        headers = {"Authorization": f"token {self.token}", "Content-Type": "application/json"}
        body = None if document is None else json.dumps(document).encode()
        status, answer = fetch(f"{self.url}/api/v1{path}", method, body, headers)
        assert 200 <= status < 300, (status, answer)
        return json.loads(answer) if answer else None

    def create_repository(self, name, *, private=False):
        """The new repository's clone URL, with credentials."""
        self.api("POST", "/user/repos", {"name": name, "private": private})
        login = f"{self.username}:{self.password}"
        return f"http://{login}@127.0.0.1:{self.port}/{self.username}/{name}.git"

    def add_hook(self, repository, url, secret):
        config = {"url": url, "content_type": "json", "secret": secret}
        events = ["push", "pull_request"]
        hook = {"type": "gitea", "active": True, "events": events, "config": config}
        self.api("POST", f"/repos/{self.username}/{repository}/hooks", hook)

    def statuses(self, repository, commit):
        return self.api("GET", f"/repos/{self.username}/{repository}/statuses/{commit}")


@contextmanager
def gitea():
    """A forge with one user, whose token may do everything. Hooks may go to loopback."""
    with _home() as home:
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        settings = {
            "server": f"HTTP_ADDR=127.0.0.1 HTTP_PORT={port} ROOT_URL={url}/ "
            "OFFLINE_MODE=true DISABLE_SSH=true",
            "database": "DB_TYPE=sqlite3 SQLITE_JOURNAL_MODE=WAL SQLITE_TIMEOUT=30000",
            "security": "INSTALL_LOCK=true PASSWORD_HASH_ALGO=pbkdf2_v1",
            "repository": "DEFAULT_BRANCH=main",
            "webhook": "ALLOWED_HOST_LIST=loopback",
            "cron.update_checker": "ENABLED=false",
            "log": "LEVEL=Warn",
        }
        lines = (f"[{name}]\n" + "\n".join(keys.split()) for name, keys in settings.items())
        (home / "app.ini").write_text("\n".join(lines) + "\n")
        # Gitea refuses root, and its git hooks run it by its path, so that must be readable.
        command = [shutil.copy(need("gitea"), home), "-w", home, "-c", home / "app.ini"]
        env = {"HOME": str(home), "PATH": f"{Path(need('git')).parent}:/usr/bin:/bin"}
        if os.getuid() == 0:
            shutil.chown(home / "app.ini", "nobody")
            shutil.chown(home, "nobody")
            drop = [need("setpriv"), "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
            command, env["USER"] = drop + command, "nobody"
        server = Gitea(url, port, token="")
        user = [*command, "admin", "user"]
        name = f"--username={server.username}"
        login = [f"--password={server.password}", "--must-change-password=false"]
        sh(*command, "migrate", env=env, cwd=home)
        sh(*user, "create", name, *login, "--email=ci@example.org", env=env, cwd=home)
        token = sh(*user, "generate-access-token", name, "--scopes=all", "--raw", env=env, cwd=home)
        server.token = token.split()[-1]
        with _running([*command, "web"], home, lambda: fetch(f"{url}/api/healthz")[0] == 200, env):
            yield server
