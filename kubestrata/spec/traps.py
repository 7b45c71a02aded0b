"""Warnings where a file is valid, but may not mean what its writer thinks.

These values are not corrected, since a running cluster may rest on them as they are read.
"""

import re
from collections.abc import Iterator

from kubestrata.base.errors import Fault, KeyPath
from kubestrata.spec.base import free
from kubestrata.spec.reader import Bare, Located

_NAMING = re.compile(r"((^|[-_.])(?i:version|tag|(full)?name|namespace)|Version|Tag|Name|Namespace)(s|Override)?$")
_NO_BREAK = re.compile(r"([-\w./]+:|-)?\xa0")
_ANSIBLE = ("extra_vars", "group_vars", "host_vars")
_HELM = ("values", "set")


def in_section(node: Located, key: KeyPath) -> Iterator[Fault]:
    """Yields warnings for the free-form parts of `cluster:` or `apps:`, which all lie two or three keys down."""
    if not isinstance(node.value, dict) or (key[0] == "apps" and key[1:2] not in ((), ("releases",))):
        return
    for name, item in node.value.items():
        if len(key) > 1 and name in (_HELM if key[0] == "apps" else _ANSIBLE):
            yield from in_values(item, helm=key[0] == "apps", key=(*key, name))
        elif len(key) < 3:
            yield from in_section(item, (*key, name))


def in_values(node: Located, *, helm: bool, key: KeyPath = ()) -> Iterator[Fault]:
    """Warns of names and versions that are not read as typed, and of no-break spaces that spoil a mapping or list."""
    typed = node.value
    if any(isinstance(text, str) and _NO_BREAK.match(text) for text in (typed, *key[-1:])):
        yield Fault(key, "has a no-break space, which YAML reads as a letter. Type a plain one.", node.file, node.line)
    if isinstance(typed, dict | list):
        for part, item in typed.items() if isinstance(typed, dict) else enumerate(typed):
            yield from in_values(item, helm=helm, key=(*key, part))
    elif isinstance(typed, Bare):
        *_, parent, name = "", "", *(part for part in key if isinstance(part, str))
        if _NAMING.search(name) and (shown := _printed(free(typed, name, parent), helm=helm)) != typed.lower():
            yield Fault(key, f'{typed} is read as {shown}. Write "{typed}" for the text.', node.file, node.line)


def _printed(value: str | float, *, helm: bool) -> str:
    """Formats a value as a template does. Helm's numbers are floats, which Go prints with an exponent from 1e6 on."""
    if not helm or isinstance(value, str | bool):
        return str(value).lower()
    if abs(value) < 1e6:
        return str(float(value)).removesuffix(".0")
    return next(text for digits in range(17) if float(text := f"{value:.{digits}e}") == float(value))


def emptied(base: Located, top: Located, key: KeyPath = ()) -> Iterator[Fault]:
    """Warns of keys that were left blank, which removes what the extended file has there."""
    for name, item in top.value.items() if isinstance(top.value, dict) else ():
        if not (inherited := base.child(name)) or not inherited.value:
            continue
        if item.blank:
            message = f"is empty, so it removes what {inherited.file} has here. Delete the line, or write null."
            yield Fault((*key, name), message, item.file, item.line)
        yield from emptied(inherited, item, (*key, name))
