"""Serves a git repository over HTTPS on loopback, for reading."""

import contextlib
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def served(repository, certificate, key):
    """Yields its host, where any path leads to it."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self, kind, head, *flags, asked=b""):
            argv = ["git", "upload-pack", "--stateless-rpc", *flags, repository]
            body = head + subprocess.run(argv, input=asked, capture_output=True).stdout
            self.send_response(200)
            self.send_header("Content-Type", f"application/x-git-upload-pack-{kind}")
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            self.answer("advertisement", b"001e# service=git-upload-pack\n0000", "--advertise-refs")

        def do_POST(self):
            self.answer("result", b"", asked=self.rfile.read(int(self.headers["Content-Length"])))

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
