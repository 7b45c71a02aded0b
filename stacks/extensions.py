"""Runs the user's own Python inside a stack."""

import runpy
import sys
from collections.abc import Sequence

from kubestrata.base.errors import KubestrataError
from stacks.context import Context
from stacks.values import report_values_from_here_on


def run_extensions(ctx: Context, files: Sequence[str]) -> None:
    if files:
        report_values_from_here_on()
    for file in files:
        path = ctx.project.root / file
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        try:
            build = runpy.run_path(str(path)).get("build")
            if not callable(build):
                raise KubestrataError(f"{file} has no function build(ctx). Add one, or take the file out of python:.")
            build(ctx)
        except KubestrataError:
            raise
        except Exception as error:
            raise KubestrataError(f"{file}:{_line(error, str(path))}: {type(error).__name__}: {error}") from error


def _line(error: Exception, path: str) -> int:
    """The last line of the user's file that the error passed through."""
    line = error.lineno or 0 if isinstance(error, SyntaxError) else 0
    trace = error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == path:
            line = trace.tb_lineno
        trace = trace.tb_next
    return line
