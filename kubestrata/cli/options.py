"""What the commands share."""

import functools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from kubestrata.backend import copies
from kubestrata.base.console import status
from kubestrata.base.errors import KubestrataError
from kubestrata.base.selection import Selection
from kubestrata.cli import completion
from kubestrata.spec.project import Project

FORMATS = ("text", "json", "markdown")
name_argument = click.argument("name", required=False, shell_complete=completion.clusters)
only_option = click.option("--only", type=click.Choice(["cluster", "apps"]), help="Just this stack.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")


def selection_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Passes `--target` and `--keep-drift` as `selection`."""

    @click.option(
        "--target",
        "targets",
        multiple=True,
        metavar="ADDRESS",
        shell_complete=completion.addresses,
        help="Just this, and what it cannot do without. Repeatable; * stands for any text.",
    )
    @click.option("--keep-drift", is_flag=True, help="Just the file's edits. What was changed by hand stays.")
    @functools.wraps(function)
    def wrapper(targets: tuple[str, ...], keep_drift: bool, **arguments: Any) -> Any:
        return function(selection=Selection(targets, keep_drift), **arguments)

    return wrapper


def with_project(function: Callable[..., Any]) -> Callable[..., Any]:
    """Passes the project as the first argument. -C is taken before the command's name or after it."""

    @click.option("-C", "directory", type=Path, metavar="DIR", help="The project's folder.")
    @functools.wraps(function)
    def wrapper(directory: Path | None, **arguments: Any) -> Any:
        project = Project.find(directory or click.get_current_context().obj)
        try:
            return function(project, **arguments)
        finally:
            copies.keep(project)

    return wrapper


def result(text: str) -> None:
    """Prints a result on standard output."""
    status()
    click.echo(text)


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def ask(question: str) -> str:
    status()
    print(question, end=" ", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer:
        raise KubestrataError("nobody answered, so nothing was changed. Pass --yes to go ahead without a question.")
    return answer.strip()


def confirm_by_name(name: str, warning: str) -> None:
    if ask(f"{warning}\nType the cluster's name to go ahead:") != name:
        raise KubestrataError(f"that is not {name}, so nothing was changed.")
