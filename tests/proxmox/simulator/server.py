"""Serves a simulator over TLS on loopback, under a certificate from a CA of its own."""

import contextlib
import datetime
import ipaddress
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

# These fill the tables of routes.
from tests.proxmox.simulator import administration, creation, datacenter, disks, firewall, power, qemu, storage, tasks  # noqa: F401
from tests.proxmox.simulator.access import CALLER, ROOT
from tests.proxmox.simulator.model import Failure
from tests.proxmox.simulator.routing import dispatch


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        pve, url = self.server.pve, urlsplit(self.path)
        path = unquote(url.path).removeprefix("/api2/json").rstrip("/")
        form = self.rfile.read(int(self.headers.get("Content-Length") or 0)).decode()
        parameters = dict(parse_qsl(f"{url.query}&{form}", keep_blank_values=True))
        try:
            caller = ROOT if path == "/access/ticket" else pve.access.identify(self.headers)
            if not caller:
                raise Failure("Authentication failed!", 401)
            CALLER.set(caller)
            with pve.lock:
                if self.command != "GET":
                    pve.writes.append((self.command, path, parameters))
                pve.trip(f"{self.command} {path}")
                body = json.dumps({"data": dispatch(pve, self.command, path, parameters)})
            self.send_response(200)
        except Failure as failure:
            body = json.dumps({"data": None} | ({"errors": failure.errors} if failure.errors else {}))
            self.send_response(failure.status, str(failure))  # Proxmox puts its message in the status line
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def handle(self):
        with contextlib.suppress(OSError):  # a client that was killed, or distrusts the certificate
            super().handle()

    def log_message(self, *_):
        pass


def _certificate(name, key, signer, extension, days):
    now = datetime.datetime.now(datetime.UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=PVE Cluster Manager CA"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - datetime.timedelta(days=1),
        not_valid_after=now + datetime.timedelta(days=days),
    )
    signed = builder.add_extension(extension, critical=False).sign(signer, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)


@contextlib.contextmanager
def serve(pve, folder, days=730, port=0):
    """Sets `pve.endpoint` and `pve.ca`, the CA's certificate as text."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pve.ca = _certificate("PVE Cluster Manager CA", ca_key, ca_key, x509.BasicConstraints(True, None), 3650).decode()
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "pve-ssl.pem").write_bytes(_certificate("pve1", key, ca_key, names, days) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "pve-ssl.pem")
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.socket.listen(128)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.pve = pve
        pve.endpoint = f"https://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield pve
        finally:
            server.shutdown()
