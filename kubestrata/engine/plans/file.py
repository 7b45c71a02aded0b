"""The file of a saved plan."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from kubestrata.base.changes import Approval
from kubestrata.base.channel import PlannedStep
from kubestrata.base.errors import KubestrataError
from kubestrata.base.selection import Selection
from kubestrata.base.state import require_known_format
from kubestrata.spec.load import Layer

FORMAT = 2
_KIND = "kubestrata plan"


class SavedPlan(BaseModel):
    """A saved plan. It holds only names and digests, and no values, whether secret or not."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: str = _KIND
    format: int = FORMAT
    version: str
    cluster: str
    only: Layer | None
    selection: Selection
    what_if: bool
    """Whether the plan was made with --set."""
    approval: Approval
    charts: list[str]
    """The releases that change, whose charts are among the `sources` even if they are remote."""
    steps: list[PlannedStep]
    notes: list[str]
    sources: dict[str, str]
    states: dict[str, str]
    python: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(str(path), path.read_bytes())

    @classmethod
    def parse(cls, path: str, content: bytes) -> Self:
        damaged = KubestrataError(f"{path} is no saved plan, or a damaged one. Make it again with `plan --out`.")
        data = _content(content)
        if not isinstance(data.get("format"), int) or data["format"] < 1:
            raise damaged
        require_known_format(path, "plan", data["format"], FORMAT)
        if data["format"] < FORMAT:
            raise KubestrataError(f"an earlier kubestrata made {path}, and showed no values. Plan again.")
        try:
            return cls.model_validate(data)
        except ValidationError:
            raise damaged from None

    def write(self, path: Path) -> None:
        path.write_text(
            self.model_dump_json(indent=2, exclude={"steps": {"__all__": {"update"}}}) + "\n", encoding="utf-8"
        )


def require_room(path: Path) -> None:
    """Raises unless a plan may be written to `path`. This is checked before the preview, which may take long."""
    if path.is_dir() or not path.parent.is_dir():
        raise KubestrataError(f"--out {path} is not a file in a folder that exists. Name one.")
    if path.is_file() and path.stat().st_size and not _content(path.read_bytes()):
        raise KubestrataError(f"{path} is there and is no saved plan, so it is not overwritten. Name another file.")


def _content(text: bytes) -> dict[str, Any]:
    """Returns the JSON of a saved plan, or an empty dict if the file is something else."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) and data.get("kind") == _KIND else {}
