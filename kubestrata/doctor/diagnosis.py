"""The result of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Diagnosis:
    status: Literal["ok", "warn", "FAIL"]
    subject: str
    text: str
    command: str = ""
    """Mends it."""

    def __str__(self) -> str:
        return f"{self.status:<5} {self.subject}: {self.text}" + (f"\n        {self.command}" if self.command else "")
