"""flannel, the hosts' pod network: its programs from the locked Go modules under go/, and a chart that installs it."""

from __future__ import annotations

from pathlib import Path

from kubestrata.toolchain import gobuild
from tests.testhosts.commands import run

MODULES = Path(__file__).with_name("go")
CHART = Path(__file__).with_name("flannel-chart")
# The tags that kubespray 2.31 and 2.32 ask for.
TAG, CNI_TAG = "v0.28.4", "v1.7.1-flannel1"


def recipe() -> str:
    return "".join(file.read_text() for file in sorted(MODULES.glob("*/go.mod")))


def build(into: Path) -> None:
    # flanneld's UDP backend is C. Unoptimised code compiles sooner, and no packet passes through it.
    env = {"CGO_ENABLED": "1", "GOGC": "400", "GOTOOLCHAIN": "auto", "GOWORK": "off"}
    options = ("-mod=readonly", "-buildvcs=false", "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w")
    for module in MODULES.iterdir():
        run(gobuild.compiler(), "build", *options, "-o", into / module.name, "tool", cwd=module, env=env)
