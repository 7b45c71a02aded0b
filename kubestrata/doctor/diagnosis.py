"""The result of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Diagnosis:
    status: Literal["ok", "warn", "FAIL"]
    subject: str
    text: str
    command: str = ""
    """A shell command that fixes the problem, if there is one."""

    def __str__(self) -> str:
        return f"{self.status:<5} {self.subject}: {self.text}" + (f"\n        {self.command}" if self.command else "")
