"""An HTTPS server on loopback, for the archives of cmake/deps.txt."""

import hashlib
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from tests.support.elf import zipped


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.rpartition("/")[2]
        ours = self.headers.get("User-Agent", "").startswith("aar-agent")
        self.server.requests.append((name, "agent" if ours else "build"))
        body = self.server.files.get(name)
        if ours:
            body = self.server.for_agent.get(name, body)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Archives(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.for_agent, self.requests = {}, {}, []
        self.host = f"127.0.0.1:{self.server_port}"
        authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path(folder / "ca.pem")
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.env = {"SSL_CERT_FILE": str(folder / "ca.pem"), "no_proxy": "127.0.0.1"}

    def offer(self, name):
        """Serve an archive, and return its line for deps.txt."""
        content = self.files[f"{name}.zip"] = zipped({f"{name}/file": f"the content of {name}"})
        return f"{name};https://{self.host}/v1/{name}.zip;{hashlib.sha1(content).hexdigest()}\n"


@contextmanager
def serving(folder):
    with Archives(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
