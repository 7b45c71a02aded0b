"""The file's `drift.ignore` rules."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from kubestrata.base.finding import Finding
from kubestrata.spec.drift import Ignore


@cache
def _pattern(text: str, tail: str = "") -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, text.split("*"))) + tail, re.DOTALL)


def rules_for(rules: Sequence[Ignore], *addresses: str | None) -> list[Ignore]:
    return [rule for rule in rules if any(each and _pattern(rule.address).fullmatch(each) for each in addresses)]


def covers(rules: Iterable[Ignore], field: str | None) -> bool:
    """`rules` are those for the field's object."""
    return any(
        not rule.fields or any(field and _pattern(each, r"([.\[].*)?").fullmatch(field) for each in rule.fields)
        for rule in rules
    )


def not_ignored(findings: Iterable[Finding], rules: Sequence[Ignore]) -> list[Finding]:
    return [each for each in findings if not covers(rules_for(rules, each.address, each.release), each.field)]
