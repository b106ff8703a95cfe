"""git's own HTTP backend behind TLS and Basic authentication, on loopback."""

import base64
import os
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme


class _Backend(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if server.down or self.headers.get("Authorization") != server.authorization:
            server.refusals += 1
            self.send_error(503 if server.down else 403)
            return
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        reply = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + _with_length(reply.stdout))

    do_POST = do_GET

    def log_message(self, *_):
        pass


def _with_length(reply):
    headers, _, body = reply.partition(b"\r\n\r\n")
    return b"%s\r\nContent-Length: %d\r\n\r\n%s" % (headers, len(body), body)


@contextmanager
def https_server(root, login):
    """Serves the repositories in `root` by git's first protocol, which refuses most bare ids."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Backend) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.root, server.ca, server.down, server.refusals = root, root / "ca.pem", False, 0
        server.authorization = f"Basic {base64.b64encode(login.encode()).decode()}"
        authority.cert_pem.write_to_path(server.ca)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
