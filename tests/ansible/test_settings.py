"""The playbooks that finish a change of settings, in real Ansible. `systemctl` and `crictl` only record."""

import json
import os
import subprocess
import sys
from pathlib import Path

from kubestrata.base.layout import PACKAGE


def play(folder, playbook, **variables):
    (folder / "bin").mkdir()
    for name in ("systemctl", "crictl"):
        (folder / "bin" / name).write_text(f'#!/bin/sh\necho "$@" >> {folder}/calls\necho 1a2b\n')
        (folder / "bin" / name).chmod(0o755)
    local = {"ansible_connection": "local", "ansible_become": False, "ansible_python_interpreter": sys.executable}
    given = local | {"kubestrata_root": str(folder), "bin_dir": str(folder / "bin")} | variables
    argv = [Path(sys.executable).with_name("ansible-playbook"), "-i", "n1,", "-e", json.dumps(given)]
    env = os.environ | {"PATH": f"{folder}/bin:{os.environ['PATH']}"}
    file = PACKAGE / "ansible/playbooks" / playbook
    subprocess.run([*argv, file], env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return (folder / "calls").read_text().splitlines()


def test_an_old_proxy_goes_and_the_rest_stays(tmp_path):
    stale = ["/etc/systemd/system/containerd.service.d/http-proxy.conf", "/etc/containerd/certs.d/a/hosts.toml"]
    apt = 'APT::Retries "3";\nAcquire::http::proxy "http://a";\nAcquire::https::proxy "http://a";\n'
    for name, text in (dict.fromkeys(stale, "x") | {"/etc/apt/apt.conf": apt}).items():
        Path(f"{tmp_path}{name}").parent.mkdir(parents=True)
        Path(f"{tmp_path}{name}").write_text(text)
    calls = play(tmp_path, "leftovers.yml", kubestrata_files={"n1": stale}, kubestrata_proxied=["n1"])
    assert calls == ["daemon-reload", "is-active --quiet containerd", "restart containerd"]
    assert [file.read_text() for file in (tmp_path / "etc").rglob("*") if file.is_file()] == ['APT::Retries "3";\n']


def test_a_component_is_stopped_and_awaited(tmp_path):
    find = "ps --quiet --name ^kube-scheduler$"
    calls = play(tmp_path, "reload.yml", kubestrata_components=["kube-scheduler"])
    assert calls == [find, "stop --timeout 30 1a2b", find]
