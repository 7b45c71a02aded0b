"""The manual's sessions run as they are printed. Its other examples are checked as far as they can be without servers.

With KUBESTRATA_REWRITE_DOCS=1, the sessions and the README's picture get the real output.
"""

import ast
import os
import re
import shlex
import sys
from pathlib import Path

import certifi
import click
import pytest
import yaml

from kubestrata.base.layout import PROGRAM
from kubestrata.cli import cli
from kubestrata.spec.declare.values import merge
from kubestrata.spec.load import ClusterFile, load
from kubestrata.spec.project import Project
from kubestrata.toolchain import ensure_conda
from tests.apps.bench import thing
from tests.importing.test_context import KUBECONFIG
from tests.support.manual import BLOCK, PAGES, Shell, blocks, picture
from tests.support.project import Site
from tests.support.sops import Sops
from tests.test_layout import SOURCES

SESSIONS = [PROGRAM / f"docs/{name}.md" for name in ("try-it", "secrets", "change")]


def require(file, text):
    if os.environ.get("KUBESTRATA_REWRITE_DOCS"):
        file.write_text(text)
    assert file.read_text() == text


@pytest.mark.engine
def test_the_sessions_print_what_the_pages_show(tmp_path):
    def played(block):
        return block[0] if block[1] == "sh" else f"```{block[1]}\n{shell.play(block[1], block[2])}```"

    tools = [Path(sys.executable).parent, ensure_conda("age", ["age=1.3"]) / "bin", Sops(tmp_path).environment["PATH"]]
    (tmp_path / "age.key").unlink()
    site = Site(tmp_path, {"PATH": os.pathsep.join(map(str, tools)), "XDG_STATE_HOME": str(tmp_path / "state")})
    shell = Shell(tmp_path, site.environment)
    try:
        pages = {page: BLOCK.sub(played, page.read_text()) for page in SESSIONS}
    finally:
        ((_, last),) = blocks("sh", SESSIONS)
        assert shell.run(last).endswith("is destroyed.\n")
    for page, text in pages.items():
        require(page, text)
    require(
        PROGRAM / "docs/plan.svg", picture(re.search(r"(?s)\$ kubestrata plan\n.*?changes\.\n", pages[SESSIONS[0]])[0])
    )


NODE = {"roles": ["control-plane", "etcd", "worker"], "ip": "192.0.2.99"}
PROXMOX = {
    "endpoint": "https://pve.example.net",
    "hosts": ["pve"],
    "template": "t",
    "network": {"cidr": "192.0.2.0/24"},
}
BASE = {"cluster": {"kubernetes_version": "1.34.3", "kubespray": {"version": "2.31.0"}, "nodes": {"cp-1": NODE}}}
WITH_VMS = {"cluster": {"proxmox": PROXMOX, "ssh": {"user": "ops", "public_keys": ["keys/ops.pub"]}}}
# A fragment is put where its first key belongs, beside what it refers to.
PLACES = {
    "namespaces": lambda part: {"apps": part},
    "releases": lambda part: {"apps": part},
    "manifests": lambda part: {"apps": part | {"releases": {"cert-manager": {}}}},
    "access": lambda part: {"apps": part | {"namespaces": {"edu": EDU}}},
    "set": lambda part: {"apps": {"releases": {"metrics-server": part}}},
    "extra": lambda part: merge(WITH_VMS, {"cluster": {"nodes": {"cp-1": {"vm": {"id": 100, **DISK, **part}}}}}),
    "node_pools": lambda part: merge(WITH_VMS, {"cluster": part}),
}
EDU = {"service_accounts": {"deployer": {}}, "roles": {"deployer": [{"resources": ["pods"], "verbs": ["get"]}]}}
DISK = {"disks": {"scsi1": {"size": 8}}}
FRAGMENTS = [
    pytest.param(part, id=f"{page.stem}-{next(iter(part))}")
    for page, text in blocks("yaml")
    if page not in SESSIONS and next(iter(part := yaml.safe_load(text))) in {*PLACES, *ClusterFile.model_fields}
]


@pytest.mark.parametrize("part", FRAGMENTS)
def test_each_part_of_a_cluster_file_is_valid(site, part):
    site.copy_examples("catalog", "charts/hello", "keys")
    site.write("charts/flannel/Chart.yaml", {"name": "flannel"})
    for name in ("manifests/issuers/a.yaml", "overlays/prod/a.yaml"):
        site.write(name, thing("ConfigMap", name.partition("/")[0]))
    site.write("overlays/prod/kustomization.yaml", {"resources": ["a.yaml"]})
    for name in ("playbooks/prepare.yml", "playbooks/register.yml", "nfs.yml"):
        site.write(name, "[]")
    site.write("pve-root-ca.pem", Path(certifi.where()).read_text())
    site.write("access/work.kubeconfig", KUBECONFIG)
    site.write("base.yaml", {"apps": {}} if "kubeconfig" in part.get("cluster", {}) else BASE)
    site.write("clusters/lab.yaml", {"extends": "base.yaml"} | PLACES.get(next(iter(part)), dict)(part))
    assert load(Project(site.root), "lab").warnings == ()


def test_each_command_line_is_one_that_the_command_takes(monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda _, value, *__: Path(value))
    texts = (text.replace("\\\n", "") for kind in ("sh", "console") for _, text in blocks(kind))
    lines = [found for text in texts for found in re.findall(r"(?m)^(?:\$ )?(?:scripts/)?kubestrata ([^<>|\n]+)", text)]
    assert len(lines) > 40
    for words in (shlex.split(line, comments=True) for line in lines):
        command = cli
        while isinstance(command, click.Group):
            command = command.get_command(None, words.pop(0))
        command.make_context("kubestrata", words)


def test_each_message_under_troubleshooting_is_one_of_ours():
    def texts(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.JoinedStr):
                yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value

    ours = "\n".join(text for file in SOURCES for text in texts(ast.parse(file.read_text())))
    ours += "".join(file.read_text() for file in PROGRAM.glob("kubestrata/ansible/playbooks/*.yml"))
    quoted = re.findall(r"(?m)^\| `(.*?)` \|", (PROGRAM / "docs/troubleshooting.md").read_text())
    assert (len(quoted) > 30, [each for each in quoted if each not in ours]) == (True, [])


def test_each_link_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            broken += [(page.name, file, anchor)] * (
                not target.exists() or bool(anchor and anchor not in anchors(target))
            )
    assert broken == []
