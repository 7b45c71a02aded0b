"""Builds the Pulumi CLI and the Kubernetes plugin from the locked Go modules under go/."""

import atexit
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from kubestrata.base.console import Ticker, say
from kubestrata.toolchain import cache, conda, on_path, pins
from kubestrata.toolchain.sources import Offer, Unavailable, acquire

_MODULES = Path(__file__).parent / "go"
_PROVIDER = "github.com/pulumi/pulumi-kubernetes/provider/v4"
# With GOTOOLCHAIN=auto, an older Go downloads the patch release that go.mod names, as one more checksummed module.
_ENVIRONMENT = {"CGO_ENABLED": "0", "GOGC": "400", "GOTOOLCHAIN": "auto", "GOWORK": "off", "GOOS": "", "GOARCH": ""}


def build_pulumi(folder: Path) -> None:
    _build(
        "pulumi",
        "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi",
        f"github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v{pins.PULUMI}",
        folder / "pulumi",
    )


def build_kubernetes_plugin(folder: Path) -> None:
    # The generated SDK is most of the code and little of the run time, so it is not optimised.
    unoptimised = "-gcflags=github.com/pulumi/pulumi-kubernetes/sdk/...=-N -l -dwarf=false"
    stamp = f"{_PROVIDER}/pkg/version.Version={pins.KUBERNETES_PLUGIN_BUILT}"
    _build("kubernetes", ".", stamp, folder / "pulumi-resource-kubernetes", [unoptimised])
    *_, source = _go("kubernetes", "list", "-m", "-f", "{{.Dir}}", _PROVIDER)
    shutil.copyfile(Path(source, "cmd", "pulumi-resource-kubernetes", "schema.json"), folder / "schema.json")
    say(f"The kubernetes plugin is {pins.KUBERNETES_PLUGIN_BUILT}, the newest that can be built from Go modules.")


def _build(module: str, package: str, stamp: str, executable: Path, flags: Sequence[str] = ()) -> None:
    name = executable.name
    say(f"Fetching the Go modules of {name}")
    # Listing downloads just the modules that are imported, while another build may be compiling.
    total = sum(not line.startswith("go: ") for line in _go(module, "list", "-deps", package))
    # One compilation at a time: each takes every core and about 3 GB, and the second reuses the first's packages.
    with cache.locked(cache.cache_dir() / "go-build"):
        say(f"Building {name}. This happens once and can take several minutes.")
        started = time.monotonic()
        ticker = Ticker(15)
        options = ["-v", "-gcflags=all=-dwarf=false", *flags, f"-ldflags=-s -w -X {stamp}", "-o", str(executable)]
        for count, _ in enumerate(_go(module, "build", *options, package), 1):
            ticker.tick(f"  {name}: {count} of at most {total} packages")
    say(f"Built {name} in {time.monotonic() - started:.0f} s")


def _go(module: str, verb: str, *args: str) -> Iterator[str]:
    """The lines that the command prints, as they come."""
    lines = []
    with subprocess.Popen(
        [compiler(), verb, "-mod=readonly", "-buildvcs=false", *args],
        cwd=_MODULES / module,
        env={name: value for name, value in os.environ.items() if name != "GOROOT"} | _ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        atexit.register(process.terminate)
        assert process.stdout
        for line in process.stdout:
            lines.append(line.rstrip())
            yield lines[-1]
    if process.returncode:
        raise Unavailable("\n    ".join([f"go {verb} ended with status {process.returncode}:", *lines[-10:]]))


def compiler() -> Path:
    """Returns Go. It belongs to the `registries` source, so one on PATH is used even if the `path` source is off."""
    if found := on_path.find("go", ["version"], lambda version: version >= on_path.parse(pins.GO_OLDEST)):
        return found
    offer = Offer("registries", f"go-{pins.GO_CONDA}", partial(conda.unpack, "go", pins.GO_CONDA))
    return acquire("Go", [offer], f"Put Go {pins.GO_OLDEST} or newer on PATH.") / "go" / "bin" / "go"
