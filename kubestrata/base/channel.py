"""The one channel between the CLI and the program that the engine runs for it: orders go in, and a report comes back.

Under plain `pulumi` there is no channel. The program then gets the default orders, and nobody reads its report.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import psutil
from pydantic import TypeAdapter

from kubestrata.base.changes import Approval, Change
from kubestrata.base.selection import EVERYTHING, WHOLE, Selection, Share

VARIABLE = "KUBESTRATA_CHANNEL"
FAILURE_MARK = "--- kubestrata failed ---"  # what the runner prints after this line is the reason for its failure


@dataclass(frozen=True)
class Orders:
    """The first three are for previews, and an update ignores them."""

    settings: Sequence[str] = ()
    """The what-if settings of `--set`."""
    kubeconfig: str | None = field(default=None, repr=False)
    """The kubeconfig that the cluster stack is about to publish."""
    digest_python: bool = False
    """Report a digest of each resource that the user's Python declares, for a saved plan."""
    empty_apps: bool = False
    """Declare no apps at all, for `destroy`."""
    approval: Approval | None = None
    """What was reviewed. The update may do no more."""
    selection: Selection = EVERYTHING
    share: Share = WHOLE


@dataclass(frozen=True)
class PlannedStep:
    playbook: str
    limit: tuple[str, ...]
    reason: str
    update: int = field(default=1, compare=False, kw_only=True)
    text: str

    @property
    def key(self) -> str:
        """What a later update must keep to. The reason may be worded differently by then."""
        return f"{self.playbook} on {', '.join(self.limit) or 'all'}"


@dataclass(frozen=True)
class ProgramReport:
    steps: Sequence[PlannedStep] = ()
    notes: Sequence[str] = ()
    adopted: Sequence[str] = ()
    changes: Sequence[Change] = ()
    """The program's own account of the changes, with their values."""
    left_out: Sequence[Change] = ()
    """The changes that the selection does not choose, without their values."""
    passed_over: Sequence[str] = ()
    """The addresses of the changes for which the engine took no step."""
    python_values: dict[str, str] = field(default_factory=dict)
    again: bool = False
    """Another update has to follow this one."""
    stopped: bool = False
    """The sandbox is not running."""
    verify_access: bool = False
    """`can` and `cannot` have to be checked once more, after the engine's deletions."""


@dataclass(frozen=True)
class Channel:
    """`folder` is private, and exists only while the engine runs."""

    folder: Path
    cli_pid: int
    orders: Orders

    def variables(self) -> dict[str, str]:
        """The orders may be too long for a variable. The kubeconfig travels in one, which keeps it off the disk."""
        (self.folder / "orders").write_bytes(TypeAdapter(Orders).dump_json(replace(self.orders, kubeconfig=None)))
        sent = {"folder": str(self.folder), "cli_pid": self.cli_pid, "kubeconfig": self.orders.kubeconfig}
        return {VARIABLE: json.dumps(sent)}

    def report(self) -> ProgramReport:
        told: dict[str, Any] = {"python_values": {}}
        file, changes = self.folder / "report", list[Any]()
        for facts in map(json.loads, file.read_text(encoding="utf-8").splitlines() if file.exists() else ()):
            told |= facts | {"python_values": told["python_values"] | facts.get("python_values", {})}
            changes += facts.get("changes", ())
        return TypeAdapter(ProgramReport).validate_python(told | {"changes": changes} if changes else told)


def to_cli() -> Channel | None:
    """None under plain `pulumi`, and for a variable that an ended run has left in a shell."""
    if not (sent := json.loads(os.environ.get(VARIABLE) or "{}")) or not Path(sent["folder"]).is_dir():
        return None
    return _opened(Path(sent["folder"]), sent["cli_pid"], sent["kubeconfig"])


@cache
def _opened(folder: Path, cli_pid: int, kubeconfig: str | None) -> Channel:
    orders = TypeAdapter(Orders).validate_json((folder / "orders").read_bytes())
    return Channel(folder, cli_pid, replace(orders, kubeconfig=kubeconfig))


def running_engine() -> psutil.Process | None:
    """The `pulumi` under which this process runs."""
    return next((parent for parent in psutil.Process().parents() if parent.name() == "pulumi"), None)


def cli_orders(*, is_preview: bool) -> Orders:
    if not (channel := to_cli()):
        return Orders()
    if is_preview:
        return replace(channel.orders, approval=None)
    return replace(channel.orders, settings=(), kubeconfig=None, digest_python=False)


def tell_cli(report: ProgramReport) -> None:
    """Adds the fields that are set to the report of this run."""
    if channel := to_cli():
        with (channel.folder / "report").open("a", encoding="utf-8") as stream:
            stream.write(json.dumps({name: value for name, value in asdict(report).items() if value}) + "\n")
