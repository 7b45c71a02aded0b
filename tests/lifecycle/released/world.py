"""The servers that a saved project talks to, and the files in which a project and its servers are kept.

State holds the servers' ports and trusts their certificates. So both are the same in every run, and the state opens
as the release wrote it.
"""

import base64
import contextlib
import datetime
import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import asdict
from ipaddress import IPv4Address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from filelock import FileLock

from kubestrata import toolchain
from kubestrata.kube.client import write_kubeconfig
from kubestrata.sandbox.plane import ControlPlane
from tests.proxmox.simulator import Simulator, serve
from tests.proxmox.simulator.model import Guest
from tests.runner.recording import Recorded
from tests.support.sshd import Hosts

PASSPHRASE = "released"
SECRETS = {"token": "marker-of-kubespray", "db": "marker-of-the-database"}
API_PORT, PROXMOX_PORT = 21443, 21006  # below the ports that the kernel hands out
STATE = ".kubestrata/.pulumi/stacks/site"


@contextlib.contextmanager
def world(folder, saved=None):
    """A recorded cluster with a simulated Proxmox as its `pve`. With `saved`, they hold what that folder keeps."""
    plane, pve = _control_plane(folder / "plane"), Simulator()
    with contextlib.ExitStack() as stack:
        stack.enter_context(FileLock(Path(tempfile.gettempdir(), f"kubestrata-ports-{os.getuid()}.lock")))
        stack.callback(plane.remove)
        plane.start("etcd", "1.33.4")
        for key, value in json.loads((saved / "etcd.json").read_text()).items() if saved else ():
            _etcdctl(plane, "put", key, stdin=json.dumps(value))
        plane.start("kube-apiserver", "1.33.4", {"storage-media-type": "application/json"})
        rec = Recorded(folder, plane, stack.enter_context(Hosts(folder / "hosts")))
        rec.pve = stack.enter_context(serve(pve, folder, port=PROXMOX_PORT))
        rec.site.env |= {"PULUMI_CONFIG_PASSPHRASE": PASSPHRASE, "PROXMOX_VE_API_TOKEN": pve.access.token}
        rec.site.write("pve-ca.pem", pve.ca)
        pve.pools.add("k8s")
        pve.mappings["gpu"] = list(pve.hosts)
        if saved:
            shutil.copytree(saved / "project", rec.site.root, dirs_exist_ok=True)
            shutil.copytree(saved / "state", rec.site.root / STATE)
            pve.guests = {each["id"]: Guest(**each) for each in json.loads((saved / "proxmox.json").read_text())}
        yield rec


def keep(rec, target, built_in):
    """`built_in` are the keys that the API server wrote into etcd as it started."""
    shutil.rmtree(target, ignore_errors=True)
    made_anew = shutil.ignore_patterns(".*", "__*", "*.json", "*.pem")
    shutil.copytree(rec.site.root, target / "project", ignore=made_anew)
    (target / "state").mkdir()
    for file in (rec.site.root / STATE).glob("*.json"):
        state = json.loads(file.read_text())
        for resource in state["checkpoint"]["latest"]["resources"]:
            # They name the files of the machine that ran the release, and the engine never reads them.
            resource.pop("sourcePosition", None)
            resource.pop("stackTrace", None)
        _write(target / "state" / file.name, state)
    ours = {
        key: value for key, value in etcd_content(rec.plane).items() if key not in built_in or "/namespaces/" in key
    }
    _write(target / "etcd.json", {key: json.loads(value) for key, value in ours.items() if "/events/" not in key})
    _write(target / "proxmox.json", [asdict(guest) for guest in rec.pve.guests.values()])


def etcd_content(plane):
    pairs = json.loads(_etcdctl(plane, "get", "--prefix", "/registry/", "--write-out=json"))["kvs"]
    return {base64.b64decode(each["key"]).decode(): base64.b64decode(each["value"]) for each in pairs}


def _write(file, data):
    file.write_text(json.dumps(data, indent=1) + "\n")


def _etcdctl(plane, *arguments, stdin=""):
    flags = [f"--endpoints=https://127.0.0.1:{plane.port('etcd')}", "--cacert=ca.crt", "--cert=admin.crt"]
    argv = [toolchain.ensure("etcdctl"), *flags, "--key=admin.key", *arguments]
    return subprocess.check_output(argv, cwd=plane.folder, input=stdin, text=True)


def _control_plane(folder):
    """With keys that follow from small numbers, and certificates that last a century."""
    plane = ControlPlane(folder)
    plane.prepare()
    (folder / "ports.json").write_text(json.dumps(json.loads((folder / "ports.json").read_text()) | {"api": API_PORT}))
    subjects = {"ca": "CN=ca", "server": "CN=server", "admin": "CN=admin,O=system:masters"}
    keys = {name: ec.derive_private_key(number, ec.SECP256R1()) for number, name in enumerate(subjects, 2)}
    for name, key in keys.items():
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(subjects["ca"]),
            subject_name=x509.Name.from_rfc4514_string(subjects[name]),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=datetime.datetime(2020, 1, 1),
            not_valid_after=datetime.datetime(2120, 1, 1),
        )
        address = x509.SubjectAlternativeName([x509.IPAddress(IPv4Address("127.0.0.1"))])
        builder = builder.add_extension(x509.BasicConstraints(True, None) if name == "ca" else address, critical=False)
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        (folder / f"{name}.crt").write_bytes(builder.sign(keys["ca"], hashes.SHA256()).public_bytes(pem))
        (folder / f"{name}.key").write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, plain)
        )

    def encoded(file):
        return base64.b64encode((folder / file).read_bytes()).decode()

    cluster = {"server": f"https://127.0.0.1:{API_PORT}", "certificate-authority-data": encoded("ca.crt")}
    user = {"client-certificate-data": encoded("admin.crt"), "client-key-data": encoded("admin.key")}
    (folder / "kubeconfig").write_text(write_kubeconfig("sandbox", cluster, user))
    return plane
