"""Evaluates Ansible's templates in Jinja's sandbox, as far as that is possible without a node.

Whatever depends on a fact, a lookup or a filter that is not here is unresolved. It is never guessed.
"""

import ast
import functools
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import jinja2
import yaml
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

_LONGEST = 2**20
_CODE = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_QUOTED = re.compile(r"""'[^'{\n]*'|"[^"{\n]*\"""")
# What stands for a secret can be passed on, but nothing can be computed from it.
_SECRET = re.compile(r"<secret |\$\{secret\.")
_NAME = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", re.ASCII)


class Unresolved(Exception):
    pass


class _Unset(jinja2.ChainableUndefined, jinja2.StrictUndefined):
    """A variable that is known not to be set."""


class _Unknown(jinja2.StrictUndefined):
    """A value that only a run can tell. Even asking whether it is defined fails."""


UNKNOWN = _Unknown()


def is_template(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(is_template, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def code_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from code_in(item)
    elif isinstance(value, str) and "{" in value:
        yield from _CODE.findall(value)


def references(value: Any) -> set[str]:
    """Every dotted word in a value's templates. One that is quoted alone counts, as it may be a key of `hostvars`."""
    bare = (
        _QUOTED.sub(lambda text: text[0] if re.fullmatch(r".\w+.", text[0]) else "", code) for code in code_in(value)
    )
    return {word for code in bare for word in _NAME.findall(code)}


def is_true(value: Any) -> bool:
    return str(value).strip().lower() in ("true", "yes", "on", "1")


class VariableScope:
    """Variables whose values may refer to each other. `is_unset` says which other names are surely not defined."""

    def __init__(self, values: Mapping[str, Any], is_unset: Callable[[str], bool] = lambda _: False) -> None:
        self._values, self._is_unset = values, is_unset
        self._parent: VariableScope | None = None
        self._done: dict[str, Any] = {}

    def within(self, values: Mapping[str, Any]) -> Self:
        inner = type(self)(values)
        inner._parent = self
        return inner

    def value(self, name: str) -> Any:
        return whole(self._get(name))

    def render(self, value: Any) -> Any:
        return whole(self.partly(value))

    def best(self, value: Any) -> Any:
        """The value with every string resolved that can be. The others keep their text."""
        if isinstance(value, dict):
            return {key: self.best(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.best(item) for item in value]
        try:
            return self.render(value)
        except Unresolved:
            return value

    def holds(self, condition: str) -> bool | None:
        """Returns whether a `when` is true, or None if only a run can tell."""
        expression = parsed(f"{{{{ {condition} }}}}")
        return self.truth(expression) if isinstance(expression, nodes.Expr) else None

    def truth(self, node: nodes.Expr) -> bool | None:
        if isinstance(node, nodes.And | nodes.Or):
            deciding, sides = isinstance(node, nodes.Or), (self.truth(node.left), self.truth(node.right))
            return deciding if deciding in sides else None if None in sides else not deciding
        if isinstance(node, nodes.Not):
            return None if (inner := self.truth(node.node)) is None else not inner
        found = self.evaluate(node)
        if isinstance(found, jinja2.Undefined):
            return None
        return bool(found) and found not in ("false", "False")

    def _get(self, name: str) -> Any:
        if name not in self._values:
            return self._parent._get(name) if self._parent else (_Unset if self._is_unset(name) else _Unknown)()
        if name not in self._done:
            self._done[name] = UNKNOWN  # what a variable that refers to itself comes to
            self._done[name] = self.partly(self._values[name])
        return self._done[name]

    def _lookup(self, plugin: str, name: str) -> Any:
        return self._get(name) if plugin in ("vars", "ansible.builtin.vars") else UNKNOWN

    def partly(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.partly(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.partly(item) for item in value]
        if not is_template(value):
            return value
        if any("\\" in code for code in code_in(value)):  # Ansible reads a backslash there differently from Jinja
            return UNKNOWN
        return self.evaluate(tree) if (tree := parsed(value)) else UNKNOWN

    def evaluate(self, tree: nodes.Node) -> Any:
        try:
            template, names = _compiled(tree)
            given = {name: self._get(name) for name in names}
            given |= {"lookup": self._lookup} if "lookup" in given else {}
            is_secret = any(isinstance(each, str) and _SECRET.search(each) for each in given.values())
            if is_secret and any(nodes.Tuple([tree], "load").find_all((nodes.Filter, nodes.Call, nodes.Slice))):
                raise Unresolved
            module = template.make_module(given)
            found = vars(module)["result"] if isinstance(tree, nodes.Expr) else _typed(str(module))
        except Exception:  # a template can raise anything
            return UNKNOWN
        return UNKNOWN if isinstance(found, str | list) and len(found) > _LONGEST else found


def _typed(text: str) -> Any:
    """Before 2.19, Ansible reads a rendered list or mapping as one, and kubespray's defaults rely on that."""
    try:
        return ast.literal_eval(text.strip()) if text.startswith(("[", "{")) else text
    except (ValueError, SyntaxError):
        return text


def whole(value: Any, room: Iterator[int] | None = None) -> Any:
    room = room or iter(range(_LONGEST))
    if next(room, None) is None:
        raise Unresolved
    if isinstance(value, dict):
        return {key: whole(item, room) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [whole(item, room) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise Unresolved


@functools.cache
def parsed(text: str) -> nodes.Node | None:
    """A lone `{{ … }}` is returned as its expression, so that the value keeps its type."""
    try:
        tree = _JINJA.parse(text)
    except (jinja2.TemplateSyntaxError, RecursionError):
        return None
    match tree.body:
        case [nodes.Output(nodes=[expression])]:
            return expression
    return tree


@functools.cache
def _compiled(tree: nodes.Node) -> tuple[jinja2.Template, set[str]]:
    if isinstance(tree, nodes.Expr):
        tree = nodes.Template([nodes.Assign(nodes.Name("result", "store"), tree, lineno=1)], lineno=1)
    assert isinstance(tree, nodes.Template)
    names = {name.name for name in tree.find_all(nodes.Name) if name.ctx == "load"}
    return _JINJA.from_string(tree), names - _JINJA.globals.keys()


def _version(left: Any, right: Any, comparison: str = "==") -> bool:
    signs = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "=": "eq", "!=": "ne"}
    numbers = ([int(part) for part in re.findall(r"\d+", str(side))] for side in (left, right))
    return bool(getattr(operator, signs.get(comparison, comparison))(*numbers))


def _flatten(items: Any) -> list[Any]:
    nested = (_flatten(item) if isinstance(item, list) else [item] for item in items if item is not None)
    return [leaf for each in nested for leaf in each]


def _checked(function: Any) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if any(isinstance(each, _Unknown) for each in arguments):
            raise Unresolved
        found = function(*arguments, **options)
        return list(found) if isinstance(found, Iterator) else found

    return call


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if not all(isinstance(side, int | float) and abs(side) < 2**64 for side in (left, right)):
            raise Unresolved
        if operator == "**" and right > 128:
            raise Unresolved
        return super().call_binop(context, operator, left, right)


def _environment() -> jinja2.Environment:
    jinja = _Sandbox(undefined=_Unset, trim_blocks=True, finalize=lambda value: "" if value is None else whole(value))
    jinja.filters |= {
        "bool": is_true,
        "ternary": lambda value, yes, no: yes if value else no,
        "flatten": _flatten,
        "combine": lambda *mappings: {key: item for each in mappings for key, item in each.items()},
        "dict2items": lambda mapping: [{"key": key, "value": item} for key, item in mapping.items()],
        "to_nice_yaml": lambda value, **options: yaml.safe_dump(whole(value), **{"indent": 4} | options),
        "split": lambda text, *separator: text.split(*separator),
        "regex_replace": lambda text, pattern, new="": re.sub(pattern, new, str(text)),
    }
    jinja.tests |= {"version": _version}
    jinja.filters = {name: _checked(function) for name, function in jinja.filters.items() if name != "random"}
    jinja.tests = {name: _checked(function) for name, function in jinja.tests.items()}
    jinja.globals.pop("lipsum")
    return jinja


_JINJA = _environment()
