"""What the shell offers for an argument. It reads the project's files, and asks no server."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path

import click

from kubestrata.base.errors import KubestrataError
from kubestrata.spec.project import Project

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _completer(words: Callable[[Project, str | None], Iterable[str]]) -> Completer:
    @functools.wraps(words)
    def complete(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
        try:
            project = Project.find(ctx.params.get("directory") or ctx.find_root().params.get("directory") or Path())
            name = ctx.params.get("name") or next((word for word in ctx.args if word in project.cluster_names), None)
            return sorted(word for word in set(words(project, name)) if word.startswith(typed))
        except (KubestrataError, OSError):
            return []

    return complete


@_completer
def clusters(project: Project, _: str | None) -> Iterable[str]:
    return project.cluster_names


@_completer
def nodes(project: Project, name: str | None) -> Iterable[str]:
    from kubestrata.spec.load import load

    return (node.name for node in load(project, project.choose(name)).nodes)


@_completer
def addresses(project: Project, name: str | None) -> Iterable[str]:
    from kubestrata.spec.load import load

    for spec in (load(project, each) for each in ([project.choose(name)] if name else project.cluster_names)):
        yield from (*spec.declared.objects, *spec.declared.releases)
        yield from (f"vm/{node.name}" for node in spec.nodes if node.vm)
        yield from ["command/kubespray"] * bool(spec.nodes)
