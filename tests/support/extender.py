"""A scheduler extender. kube-scheduler hands it exactly the nodes that passed all of the built-in filters."""

import json
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread


class Extender:
    """Notes the nodes offered for each pod, and rejects all but the one that `allowed` names for it."""

    def __init__(self, url):
        self.url = url
        self.offered = defaultdict(set)  # By the pod's uid. A nominated node comes in a call of its own.
        self.allowed = {}  # `namespace/name` -> node

    def filter(self, pod, nodes):
        metadata = pod["metadata"]
        self.offered[metadata["uid"]].update(nodes)
        wanted = self.allowed.get(f"{metadata['namespace']}/{metadata['name']}")
        return {
            "NodeNames": [node for node in nodes if node == wanted],
            "FailedAndUnresolvableNodes": {node: "held by the test" for node in nodes if node != wanted},
        }


@contextmanager
def serve_extender():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps(extender.filter(call["Pod"], call["NodeNames"])).encode()
            with suppress(ConnectionError):  # The scheduler may be stopped while it waits.
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        extender = Extender(f"http://127.0.0.1:{server.server_port}")
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield extender
        finally:
            server.shutdown()
