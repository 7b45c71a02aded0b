"""The side channel between the CLI and the program that the engine runs for it."""

import json
import os
from pathlib import Path
from typing import Any

SETTINGS_VARIABLE = "KUBESTRATA_PREVIEW_SETTINGS"
REPORT_VARIABLE = "KUBESTRATA_REPORT"
CLI_PID_VARIABLE = "KUBESTRATA_CLI_PID"
# What a command prints after this line is its failure in words.
FAILURE_MARK = "--- kubestrata failed ---"


def tell_cli(**facts: Any) -> None:
    """Adds to the report of this run. Under plain `pulumi` nobody listens."""
    if path := os.environ.get(REPORT_VARIABLE):
        with Path(path).open("a") as stream:
            stream.write(json.dumps(facts) + "\n")


def read_report(path: Path) -> dict[str, Any]:
    lines = path.read_text().splitlines() if path.exists() else []
    return {key: value for line in lines for key, value in json.loads(line).items()}
