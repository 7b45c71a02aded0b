"""Reads the provider blocks of the root module beside a state, which say what the state does not: where it is."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from kubestrata.base.errors import KubestrataError
from kubestrata.importing.draft import TofuResource
from kubestrata.spec.text import read_text

Arguments = dict[str, str | None]
"""A block's arguments as text. None stands for an expression whose value only Tofu can work out."""
_Statement = list["str | list[_Statement]"]

_TOKEN = re.compile(
    r"(?:#|//)[^\n]*|/\*.*?\*/"
    r'|(?P<kept><<-?(?P<end>\w+)\n.*?^[ \t]*(?P=end)$|"(?:\\.|\$\{[^}\n]*\}|[^"\\\n])*+"|[-\w.]+|[^ \t])',
    re.DOTALL | re.MULTILINE,
)
_REFERENCE = re.compile(r"\$\{\s*((?:var|local)\.[-\w]+)\s*\}")


def blocks_of(resources: Iterable[TofuResource]) -> Iterator[tuple[TofuResource, list[Arguments]]]:
    """Yields each resource with the blocks that may be its provider's: one if the state names it, or none."""
    read = cache(_blocks)
    for each in resources:
        meant = re.escape(each.provider) if each.provider else rf"{re.escape(each.type.partition('_')[0])}(\..*)?"
        yield each, [block for name, block in read(each.state) if re.fullmatch(meant, name)]


def _blocks(state: Path) -> list[tuple[str, Arguments]]:
    """Returns each block with its address, such as `helm` or `kubernetes.prod`."""
    is_workspace = state.parent.parent.name == "terraform.tfstate.d"
    folder = state.parents[2] if is_workspace else state.parent
    statements, known = _read(folder, "*.tf"), _variables(folder)
    for statement in statements:
        if statement[0] == "locals" and isinstance(body := statement[-1], list):
            known |= {f"local.{name}": value for name, value in _arguments(body, known).items()}
    blocks = []
    for kind, *rest in statements:
        if kind == "provider" and len(rest) == 2 and isinstance(body := rest[1], list):
            inner = [each[-1] for each in body if each[0] == "kubernetes" and isinstance(each[-1], list)]  # Helm's
            arguments = _arguments([*body, *(inner[0] if inner else ())], known)
            blocks.append((".".join(filter(None, (str(rest[0]).strip('"'), arguments.get("alias")))), arguments))
    return blocks


def _variables(folder: Path) -> Arguments:
    """The values that Tofu takes by itself. A default, or what a `-var-file` here would change, is not trusted."""
    found: Arguments = {name[7:]: value for name, value in os.environ.items() if name.startswith("TF_VAR_")}
    automatic = _read(folder, "terraform.tfvars") + _read(folder, "*.auto.tfvars")
    found |= _arguments(automatic, {})
    for statement in (each for each in _read(folder, "*.tfvars") if each not in automatic):
        found |= {name: None for name, value in _arguments([statement], {}).items() if found.get(name) != value}
    return {f"var.{name}": value for name, value in found.items()}


def _arguments(body: list[_Statement], known: Arguments) -> Arguments:
    assignments = (each for each in body if each[1:2] == ["="])
    return {str(name): _value(value, known) for name, _, *value in assignments}


def _value(expression: _Statement, known: Arguments) -> str | None:
    if len(expression) != 1 or not isinstance(word := expression[0], str):
        return None
    if not word.startswith('"'):
        return word if word in ("true", "false") else "" if word == "null" else known.get(word)
    text = _REFERENCE.sub(lambda match: known.get(match[1]) or match[0], word[1:-1])
    return None if re.search(r"[$%]\{|\\", text) else text


def _read(folder: Path, pattern: str) -> list[_Statement]:
    statements = []
    for file in sorted(folder.glob(pattern)):
        with contextlib.suppress(KubestrataError, OSError, RecursionError):
            text = "\n".join(read_text(folder, file.name).splitlines())
            tokens = (match["kept"] for match in _TOKEN.finditer(text) if match["kept"])
            statements += _body(tokens)
    return statements


def _body(tokens: Iterator[str]) -> list[_Statement]:
    """Reads up to the closing brace. A statement is its words, with a list in the place of each pair of braces."""
    statements: list[_Statement] = [[]]
    for token in tokens:
        if token == "}":
            break
        if token in ("\n", ","):
            statements.append([])
        else:
            statements[-1].append(_body(tokens) if token == "{" else token)
    return [statement for statement in statements if statement]
