"""Renders a template with gaps where only a run could tell, and compares that with the file on a node."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from jinja2 import Undefined, nodes

from kubestrata.spec.kubespray.templates import UNKNOWN, Unresolved, VariableScope, parsed, whole

GAP = "\0"
_MAYBE = "\1"
# An undecided branch left spaces behind, so the indentation that follows cannot be trusted.
_RAGGED = "\2"
_PRIVATE = re.compile(
    r"pass|secret|token|auth\b|authorization\b(?!-)|credential|key\b|proxy\s*=|://\S*@", re.IGNORECASE
)


class _Sketch:
    def __init__(self, scope: VariableScope) -> None:
        self.scope = scope

    def text(self, body: Iterable[nodes.Node]) -> str:
        return "".join(map(self.part, body))

    def part(self, node: nodes.Node) -> str:
        match node:
            case nodes.TemplateData():
                return node.data
            case nodes.Template():
                return self.text(node.body)
            case nodes.Output():
                return self.text(node.nodes)
            case nodes.If():
                return self.branch([node, *node.elif_], node.else_)
            case nodes.For():
                return self.loop(node)
            case nodes.Assign():
                self.scope = self.scope.within(_bound(node.target, self.scope.evaluate(node.node)))
                self.forget([node.node])
                return ""
            case nodes.AssignBlock():
                self.scope = self.scope.within(_bound(node.target, UNKNOWN if node.filter else self.text(node.body)))
                return ""
            case nodes.Expr():
                try:
                    value = whole(self.scope.evaluate(node))
                except Unresolved:
                    self.forget([node])
                    return GAP
                return "" if value is None else str(value)
        self.forget([node])
        return GAP

    def forget(self, body: list[nodes.Node]) -> None:
        """Makes unknown whatever these statements set, or change in place."""
        for node in nodes.Template(body).find_all((nodes.Name, nodes.Getattr)):
            if isinstance(node, nodes.Getattr) and node.attr in ("append", "extend", "update"):
                node = node.node
            elif getattr(node, "ctx", "") != "store":
                continue
            self.scope = self.scope.within(_bound(node, UNKNOWN))

    def maybe(self, body: list[nodes.Node], given: dict[str, Any]) -> str:
        text = _Sketch(self.scope.within(given)).text(body)
        self.forget(body)
        *lines, rest = text.split("\n")
        if not lines:
            return GAP if text else ""
        return "".join(f"{_MAYBE}{line}\n" for line in lines) + (GAP if rest.strip() else _RAGGED if rest else "")

    def branch(self, tests: list[nodes.If], otherwise: list[nodes.Node]) -> str:
        for index, test in enumerate(tests):
            if (truth := self.scope.truth(test.test)) is None:  # type: ignore[arg-type]
                return "".join(self.maybe(body, {}) for body in (*(each.body for each in tests[index:]), otherwise))
            if truth:
                return self.text(test.body)
        return self.text(otherwise)

    def loop(self, node: nodes.For) -> str:
        items = self.scope.evaluate(node.iter)
        if node.test or isinstance(items, Undefined) or not isinstance(items, Iterable):
            return self.maybe(node.body, _bound(node.target, UNKNOWN) | {"loop": UNKNOWN})
        items, text = list(items), ""
        for index, item in enumerate(items, 1):
            place = {"index": index, "index0": index - 1, "first": index == 1, "last": index == len(items)}
            text += _Sketch(self.scope.within(_bound(node.target, item) | {"loop": place})).text(node.body)
        self.forget(node.body)
        return text


def _bound(target: nodes.Node, value: Any) -> dict[str, Any]:
    if isinstance(target, nodes.Tuple):
        values = value if isinstance(value, list | tuple) else [UNKNOWN] * len(target.items)
        return {k: v for item, each in zip(target.items, values, strict=False) for k, v in _bound(item, each).items()}
    return {target.name: value} if isinstance(target, nodes.Name | nodes.NSRef) else {}


def sketch(template: str, scope: VariableScope) -> str:
    tree = parsed(template)
    return re.sub(r"<secret \w+>", GAP, _Sketch(scope).part(tree)) if tree else GAP


def _settings(text: str, *, nested: bool) -> Iterator[tuple[str, bool]]:
    """Yields each line after those that it is nested in, and whether it is surely there."""
    text = re.sub(r"\r|(?m:^ *#.*\n)", "", text)
    text = re.sub(rf'(?m)- name: "?([^"\n]*)"?\n{_MAYBE}* *value: (.*)', r"- \1: \2", text)
    above: list[tuple[float, str]] = []
    for line in text.splitlines():
        is_sure, line = _MAYBE not in line, line.replace(_MAYBE, "").replace(_RAGGED, "")
        if not (bare := " ".join(line.split())) or bare.startswith(("#", "---")):
            continue
        depth = -1 if bare.startswith("[") else len(line) - len(line.lstrip()) + bare.startswith("- ") / 2
        above = [each for each in above if nested and each[0] < depth]
        above.append((depth, bare.removeprefix("- ")))
        yield " ".join(part for _, part in above), is_sure


def differences(sketched: str, live: str) -> tuple[list[str], list[str]]:
    """Returns the settings that would go from the live file, and those that would come."""
    nested = _RAGGED not in sketched
    wanted = [
        (re.compile(".*".join(map(re.escape, _plain(line).split(GAP)))), line, is_sure)
        for line, is_sure in _settings(sketched, nested=nested)
    ]
    found = {_plain(line): line for line, _ in _settings(live, nested=nested)}
    going = [line for plain, line in found.items() if not any(pattern.fullmatch(plain) for pattern, *_ in wanted)]
    coming = [
        line.replace(GAP, "…")
        for pattern, line, is_sure in wanted
        if is_sure
        and not line.rstrip('"').endswith(f" {GAP}")
        and line != GAP
        and not any(map(pattern.fullmatch, found))
    ]
    return _shown(going), _shown(coming)


def _plain(line: str) -> str:
    return re.sub(r"""["' ]""", "", line).lower()


def _shown(lines: list[str]) -> list[str]:
    """Leaves out the lines that only lead to others, and the values that may be secret."""
    last = (line for line in dict.fromkeys(lines) if not any(other.startswith(f"{line} ") for other in lines))
    return [masked(line) for line in last]


def masked(line: str) -> str:
    if not (private := _PRIVATE.search(line)):
        return line
    if private[0].startswith("://"):
        return f"{line[: private.start()]}://…"
    return line[: private.start()] + re.split(r"[:=\s]", line[private.start() :])[0] + " …"
