import asyncio
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from kubestrata.base.errors import ToolError
from kubestrata.toolchain import cache_dir, ensure, ensure_conda, makers

KUBECTL = "/kubernetes/release/v1.33.9/bin/linux/amd64/kubectl"
ETCD = "/github/etcd-io/etcd/releases/download/v3.5.24"
SERVERS = ("kube-apiserver", "kube-controller-manager")


def says(executable):
    return subprocess.check_output([executable], text=True).strip()


@pytest.fixture
def linux(machine):
    machine.become("Linux", "x86_64")
    machine.release(KUBECTL, machine.script("maker"), f"{KUBECTL}.sha256")
    machine.package("kubernetes-client", "1.33.9", {"bin/kubectl": machine.script("registries")})
    return machine


def test_the_cache_follows_its_variables(machine, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache_dir() == machine.cache
    monkeypatch.setenv("KUBESTRATA_CACHE", "")
    assert cache_dir() == tmp_path / "xdg/kubestrata"
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert cache_dir() == machine.home / ".cache/kubestrata"


def test_the_first_on_path_that_is_new_enough_is_used(machine, monkeypatch, tmp_path):
    machine.put(tmp_path / "old/kubectl", machine.script("Client Version: v1.32.4-dispatcher"))
    machine.put(tmp_path / "broken/kubectl", b"#!/bin/sh\necho v1.40.0; exit 1\n")
    good = machine.put(tmp_path / "new/kubectl", machine.script("Client Version: v1.33.0"))
    monkeypatch.setenv("PATH", os.pathsep.join(str(tmp_path / name) for name in ("old", "broken", "new")))
    assert ensure("kubectl") == good
    assert not machine.requests


def test_a_tool_on_path_is_asked_for_its_version_only_when_it_changed(machine, tmp_path):
    helm = machine.put(machine.bin / "helm", f"#!/bin/sh\necho >> '{tmp_path}/asked'; echo v3.19.0\n".encode())
    assert ensure("helm") == ensure("helm") == helm
    assert (tmp_path / "asked").read_text() == "\n"
    for version in ("v3.2.0", "v4.10.0"):
        machine.put(helm, machine.script(version))
        with pytest.raises(ToolError, match=r"Put helm 3\.18 or newer, but older than 4\.0, on PATH"):
            ensure("helm")


@pytest.mark.parametrize(
    ("sources", "expected"), [("", "v1.33.9"), ("registries, maker", "maker"), ("registries", "registries")]
)
def test_the_sources_are_tried_in_order(linux, monkeypatch, sources, expected):
    linux.put(linux.bin / "kubectl", linux.script("v1.33.9"))
    monkeypatch.setenv("KUBESTRATA_TOOL_SOURCES", sources)
    assert says(ensure("kubectl", "1.33.9")) == expected


def test_an_unreachable_maker_is_passed_over_at_once_and_not_asked_again(linux, monkeypatch):
    serving = makers.KUBERNETES
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(makers, "KUBERNETES", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with mock.patch.object(socket, "create_connection", wraps=socket.create_connection) as connect:
            assert says(ensure("kubectl", "1.33.9")) == "registries"
        assert [call.args[0] for call in connect.call_args_list].count(closed.getsockname()) == 1
    monkeypatch.setattr(makers, "KUBERNETES", serving)
    linux.requests.clear()
    assert says(ensure("kubectl", "1.33.9")) == "registries"
    assert not linux.requests


@pytest.mark.parametrize(("processor", "arch"), [("x86_64", "amd64"), ("arm64", "arm64")])
def test_archives_are_unpacked_for_the_platform(machine, processor, arch, capsys):
    machine.become("Darwin", processor)
    members = {f"etcd-v3.5.24/{name}": machine.script(name) for name in ("etcd", "etcdctl", "README.md")}
    machine.release(f"{ETCD}/etcd-v3.5.24-darwin-{arch}.zip", members, f"{ETCD}/SHA256SUMS")
    helm = f"/helm/helm-v3.18.4-darwin-{arch}.tar.gz"
    machine.release(helm, {f"darwin-{arch}/helm": machine.script("helm")}, f"{helm}.sha256sum")
    assert [says(ensure(tool)) for tool in ("etcd", "etcdctl", "helm")] == ["etcd", "etcdctl", "helm"]
    assert capsys.readouterr() == (
        "",
        f"Downloading etcd-v3.5.24-darwin-{arch}.zip\nDownloading helm-v3.18.4-darwin-{arch}.tar.gz\n",
    )


@pytest.mark.parametrize(
    ("source", "path"),
    [("maker", KUBECTL), ("registries", "/channel/linux-64/kubernetes-client-1.33.9-0.tar.bz2")],
)
def test_a_damaged_download_is_not_installed_and_the_next_try_is(linux, monkeypatch, source, path):
    monkeypatch.setenv("KUBESTRATA_TOOL_SOURCES", f"{source},registries")
    whole, linux.files[path] = linux.files[path], linux.files[path][:-1]
    with pytest.raises(ToolError, match="has the SHA-256"):
        ensure("kubectl", "1.33.9")
    assert not list(linux.cache.rglob("kubectl"))
    linux.files[path] = whole
    assert says(ensure("kubectl", "1.33.9")) == source


@pytest.mark.parametrize("source", ["maker", "registries"])
def test_a_committed_checksum_outranks_the_published_one(linux, monkeypatch, source):
    path = KUBECTL.replace("1.33.9", "1.34.3")
    linux.release(path, linux.script("other"), f"{path}.sha256")
    linux.package("kubernetes-client", "1.34.3", {"bin/kubectl": linux.script("other")})
    monkeypatch.setenv("KUBESTRATA_TOOL_SOURCES", source)
    with pytest.raises(ToolError, match="has the SHA-256"):
        ensure("kubectl")


def test_a_download_without_a_checksum_is_not_used(linux):
    linux.files[f"{KUBECTL}.sha256"] = b"<html>Please sign in</html>"
    assert says(ensure("kubectl", "1.33.9")) == "registries"


def test_what_a_killed_installation_left_is_replaced(linux):
    kubectl = ensure("kubectl", "1.33.9")
    (kubectl.parent / ".complete").unlink()
    kubectl.write_text("half")
    assert says(ensure("kubectl", "1.33.9")) == "maker"


def test_callers_at_once_share_one_download(linux):
    with ThreadPoolExecutor(6) as pool:
        paths = set(pool.map(lambda _: ensure("kubectl", "1.33.9"), range(6)))
    assert [says(path) for path in paths] == ["maker"]
    assert linux.requests.count(KUBECTL) == 1


def test_a_server_is_exactly_the_version_asked_for(linux):
    linux.put(linux.bin / "kube-apiserver", linux.script("Kubernetes v1.35.0"))
    for version in ("1.32.10", "1.32.2"):
        linux.package("kubernetes-server", version, {f"bin/{name}": linux.script(version) for name in SERVERS})
    assert [says(ensure(name, "v1.32.2")) for name in SERVERS] == ["1.32.2", "1.32.2"]
    with pytest.raises(ToolError, match=r"(?s)answered 404.*it has 1\.32\.2, 1\.32\.10\nChoose a version"):
        ensure("kube-apiserver", "1.32.5")


def test_macos_is_told_that_the_maker_has_no_server(machine):
    machine.become("Darwin", "arm64")
    with pytest.raises(ToolError, match="for Linux only, not for macOS"):
        ensure("kube-apiserver", "1.33.4")


def test_mistakes_are_named(machine, monkeypatch):
    with pytest.raises(ToolError, match="It installs: kubectl, helm"):
        ensure("kubelet")
    with pytest.raises(ToolError, match="Give three numbers"):
        ensure("kube-apiserver", "1.33")
    machine.cache.write_text("a file")
    with pytest.raises(ToolError, match="set KUBESTRATA_CACHE"):
        ensure("helm")
    monkeypatch.setenv("KUBESTRATA_TOOL_SOURCES", "path,conda")
    with pytest.raises(ToolError, match=r"holds 'conda'.*path, maker, registries"):
        ensure("helm")
    monkeypatch.delenv("KUBESTRATA_TOOL_SOURCES")
    machine.become("Windows", "AMD64")
    with pytest.raises(ToolError, match="no tools for windows-amd64"):
        ensure("helm")


def test_a_conda_prefix_holds_the_dependencies_too(machine):
    machine.package("library", "1.0", {"lib/library.txt": b"text"})
    machine.package("program", "2.0", {"bin/program": machine.script("program")}, depends=["library"])

    async def inside_a_pulumi_program():
        return ensure_conda("example", ["program=2"])

    prefix = asyncio.run(inside_a_pulumi_program())
    assert says(prefix / "bin/program") == "program"
    assert (prefix / "lib/library.txt").read_text() == "text"
    with pytest.raises(ToolError, match=r"(?s)example could not be had.*program 3"):
        ensure_conda("example", ["program=3"])


def test_a_channel_that_does_not_answer_is_an_error_with_a_way_out(machine):
    machine.files.clear()
    with pytest.raises(ToolError, match=r"(?s)registries: .*Put etcd 3\.4\.16 or newer on PATH"):
        ensure("etcd")


def test_importing_loads_no_network_library():
    code = "import sys, kubestrata.toolchain; print(*{'httpx', 'rattler', 'rich', 'pulumi'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
