"""The control namespace's servers: a file mirror, a pull-only OCI registry and a DNS server that knows no name.

Run as a script, with the standard library only: `servers.py ADDRESS FOLDER`.
"""

from __future__ import annotations

import functools
import socket
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


class Files(SimpleHTTPRequestHandler):
    """A registry that is only pulled from is a tree of files, given the manifests' media type."""

    def guess_type(self, path: Any) -> str:
        return "application/vnd.oci.image.manifest.v1+json" if "/manifests/" in path else "application/octet-stream"

    def copyfile(self, source: Any, outputfile: Any) -> None:
        self.connection.sendfile(source)


def deny_names(server: socket.socket) -> None:
    while True:
        query, client = server.recvfrom(4096)
        question = query[12 : query.find(b"\0", 12) + 5]
        server.sendto(query[:2] + b"\x85\x83\0\1\0\0\0\0\0\0" + question, client)  # NXDOMAIN


def main(address: str, folder: str) -> None:
    dns = socket.socket(type=socket.SOCK_DGRAM)
    dns.bind((address, 53))
    threading.Thread(target=deny_names, args=[dns]).start()
    for port in (5000, 8080):
        server = ThreadingHTTPServer((address, port), functools.partial(Files, directory=folder))
        threading.Thread(target=server.serve_forever).start()
    threading.Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
