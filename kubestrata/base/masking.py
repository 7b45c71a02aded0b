"""Keeps secrets out of what is shown, in each encoding that they travel in."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus

from kubestrata.base.data import map_leaves
from kubestrata.base.finding import MASK

_PIECE = 8  # a line or a piece of a secret that is this long is hidden by itself
_WORD = 4  # a shorter secret is hidden only where it stands alone


class Masker:
    def __init__(self, secrets: Iterable[str] = (), mask: str = MASK) -> None:
        # To mask each `true` would tell just as much as to show it.
        self.secrets, self._mask = frozenset(filter(str.strip, secrets)) - {"true", "false"}, mask

    def plus(self, secrets: Iterable[str]) -> "Masker":
        return Masker([*self.secrets, *secrets])

    @cached_property
    def _forms(self) -> list[str]:
        return sorted({form for secret in self.secrets for form in _forms(secret)}, key=len, reverse=True)

    @cached_property
    def _in_lower_case(self) -> str:
        return "\0".join(self._forms).lower()

    def text(self, text: str) -> str:
        for form in self._forms:
            if form in text:
                alone = rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
                text = text.replace(form, "\0") if len(form) >= _WORD else re.sub(alone, "\0", text)
        return re.sub("\0+", self._mask, text) if self.secrets else text

    def message(self, text: str) -> str:
        """Masks another program's message, which may have shortened or wrapped a secret, or changed its case."""
        letters = list(text)
        for at in range(len(text) - _PIECE + 1):
            if text[at : at + _PIECE].lower() in self._in_lower_case:
                letters[at : at + _PIECE] = "\0" * _PIECE
        return self.text("".join(letters))

    def value(self, value: Any) -> Any:
        def masked(_: object, leaf: Any) -> Any:
            if leaf is None or isinstance(leaf, bool):
                return leaf
            return leaf if (shown := self.text(str(leaf))) == str(leaf) else shown

        return map_leaves(value, masked) if self.secrets else value

    def pair(self, one: Any, other: Any) -> tuple[Any, Any]:
        """Masks two values of one field. What stands in the place of a secret is taken for a secret as well."""
        first, second = self.value(one), self.value(other)
        return (_facing(first, second), _facing(second, first)) if (first, second) != (one, other) else (one, other)


def hidden(value: Any) -> Any:
    """The value with nothing left of its texts."""
    return map_leaves(value, lambda _, leaf: MASK if leaf and isinstance(leaf, str) else leaf)


def _facing(value: Any, other: Any) -> Any:
    """Hides the parts of `value` that stand where `other` has a mask, and that have none themselves."""
    if isinstance(value, dict) and isinstance(other, dict):
        return {key: _facing(item, other.get(key)) for key, item in value.items()}
    if isinstance(value, str) and isinstance(other, str) and "\n" in value + other:
        return "\n".join(_facing(value.split("\n"), other.split("\n")))
    if isinstance(value, list) and isinstance(other, list):
        shown: list[Any] = []
        for _, start, end, first, last in SequenceMatcher(None, [*map(str, value)], [*map(str, other)]).get_opcodes():
            ours, theirs = value[start:end], other[first:last]
            shown += map(_facing, ours, theirs if len(ours) == len(theirs) else [str(theirs)] * len(ours))
        return shown
    if MASK not in str(other) or MASK in str(value):
        return value
    return map_leaves(value, lambda _, leaf: MASK if leaf and leaf is not True else leaf)


def _forms(secret: str) -> Iterator[str]:
    lines = (line for line in map(str.strip, secret.splitlines()) if len(line) >= _PIECE)
    for text in {secret, secret.strip(), *lines}:
        yield from (text, text.replace("'", "''"), quote(text, safe=""), quote_plus(text))
        for escaped in (json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]):
            for form in (escaped, re.sub("[<>&]", lambda sign: f"\\u{ord(sign[0]):04x}", escaped)):  # as Go writes it
                yield from (form, json.dumps(form, ensure_ascii=False)[1:-1])
    data = secret.encode()
    yield from (base64.b64encode(data).decode(), *[data.hex()] * (len(data) >= _WORD))
    # Within a longer text that was encoded as a whole, the secret may start at any of three places of a group.
    for start in range(3):
        groups = data[start : len(data) - (len(data) - start) % 3]
        if len(groups) >= 6:
            yield from (base64.b64encode(groups).decode(), base64.urlsafe_b64encode(groups).decode())
