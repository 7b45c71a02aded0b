"""Runs the user's own Python inside a stack."""

import hashlib
import runpy
import sys
from collections.abc import Sequence

import pulumi

from kubestrata.base import sdk
from kubestrata.base.channel import ProgramReport, cli_orders, tell_cli
from kubestrata.base.errors import KubestrataError
from kubestrata.stacks.context import Context


def run_extensions(ctx: Context, files: Sequence[str]) -> None:
    if files and cli_orders(is_preview=ctx.is_preview).digest_python:
        pulumi.runtime.register_stack_transformation(_watch)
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


def _watch(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult:
    """Attaches `_report` as a transform, which unlike a transformation sees the inputs once they are resolved."""
    options = pulumi.ResourceOptions.merge(args.opts, pulumi.ResourceOptions(transforms=[_report]))
    return pulumi.ResourceTransformationResult(args.props, options)


async def _report(args: pulumi.ResourceTransformArgs) -> None:
    """Tells a saved plan what the user's Python declared, since that may come from any file, variable or secret."""
    inputs = {key: value for key, value in args.props.items() if key != "__provider"}  # a pickle varies with Python
    digest = hashlib.sha256(await sdk.serialized(inputs)).hexdigest()
    # The digest is in the key too, since resources under different parents may share a type and a name.
    tell_cli(ProgramReport(python_values={f"python-values:{args.type_}:{args.name}:{digest}": digest}))


def _line(error: Exception, path: str) -> int:
    """The last line of the user's file that the error passed through."""
    line = error.lineno or 0 if isinstance(error, SyntaxError) else 0
    trace = error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == path:
            line = trace.tb_lineno
        trace = trace.tb_next
    return line
