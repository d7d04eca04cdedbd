"""An API server that records its requests, and proxies that lead only to it. All listen on loopback."""

import json
import re
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.needs import program

NAME = "api.cluster.test"
"""The one name in the server's certificate, beside its address."""


def make_certificate(folder):
    certificate, key = folder / "server.crt", folder / "server.key"
    options = ["-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", "/CN=test"]
    options += ["-addext", f"subjectAltName=DNS:{NAME},IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([program("openssl"), "req", *options], check=True, capture_output=True, timeout=60)
    return certificate, key


@contextmanager
def listening(handler, certificate=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            context.load_verify_locations(certificate[0])
            context.verify_mode = ssl.CERT_OPTIONAL
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.seen, server.script = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class EmptyCluster(BaseHTTPRequestHandler):
    """Has no objects under any prefix. It first gives the statuses and headers in `server.script`."""

    protocol_version, timeout, disable_nagle_algorithm = "HTTP/1.1", 20, True

    def do_GET(self):
        names = {
            name.lower() for name in self.headers if name.lower().startswith(("impersonate-", "authoriz"))
        }
        identity = {name: self.headers.get_all(name) for name in names}
        if isinstance(self.connection, ssl.SSLSocket) and self.connection.getpeercert():
            identity["certificate"] = True
        self.server.seen.append((re.split("/api|/version", self.path)[0], identity))
        status, headers = self.server.script.pop(0) if self.server.script else (200, {})
        body = json.dumps({"gitVersion": "v1.34.3", "groups": [], "metadata": {}, "items": []}).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Tunnel(socketserver.StreamRequestHandler):
    """Records the host and the login that it is given, and connects to `server.upstream` whatever the host."""

    timeout, disable_nagle_algorithm = 20, True

    def handle(self):
        self.server.seen.append(self.greet())
        with suppress(OSError), socket.create_connection(self.server.upstream, timeout=20) as upstream:
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            other = {self.connection: upstream, upstream: self.connection}
            while (ready := select.select(list(other), [], [], 20)[0]) and (data := ready[0].recv(2**16)):
                other[ready[0]].sendall(data)


class HttpProxy(_Tunnel):
    def greet(self):
        host = self.rfile.readline().split()[1].decode().rpartition(":")[0]
        headers = dict(line.decode().strip().split(": ", 1) for line in iter(self.rfile.readline, b"\r\n"))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return host, {name.lower(): value for name, value in headers.items()}.get("proxy-authorization")


class SocksProxy(_Tunnel):
    def greet(self):
        def field(skipping):
            return self.rfile.read(self.rfile.read(skipping + 1)[-1])

        login, by_password = None, 2 in field(1)
        self.wfile.write(b"\x05\x02" if by_password else b"\x05\x00")
        if by_password:
            login = field(1), field(0)
            self.wfile.write(b"\x01\x00")
        host = field(0).decode() if self.rfile.read(4)[-1] == 3 else socket.inet_ntoa(self.rfile.read(4))
        self.rfile.read(2)
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return host, login
