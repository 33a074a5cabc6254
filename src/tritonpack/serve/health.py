"""The supervisor's keyless health port: /live while it runs, and /ready while the models should get traffic."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def health_port(host: str, port: int, ready: threading.Event) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            self.send_response({"/live": 200, "/ready": 200 if ready.is_set() else 503}.get(self.path, 404))
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer((host, port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.2,), name="health", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
