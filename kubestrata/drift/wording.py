"""Formats findings. Names and values come from the cluster, so they are escaped to act as nothing but text."""

import json
import re
from collections.abc import Sequence
from typing import Any

from kubestrata.base.finding import DriftReport, Finding

_LONGEST = 300
_MOST_ROWS = 200  # GitHub takes 65,536 characters for an issue


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def code(text: str) -> str:
    """Returns the text as a Markdown code span that is also safe in a table cell."""
    text = printable(text).replace("|", "\N{DIVIDES}")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 or not text else f"`{text}`"


def _values(finding: Finding) -> tuple[str, str]:
    declared, live = finding.declared, finding.live
    if isinstance(declared, list) and isinstance(live, list) and max(len(str(declared)), len(str(live))) > 80:
        common = [each for each in declared if each in live]
        if 0 < len(common) < max(len(declared), len(live)):
            declared, live = (["…", *(each for each in side if each not in common)] for side in (declared, live))
    return _value(declared), _value(live)


def _value(value: Any) -> str:
    text = (
        "absent"
        if value is None
        else value
        if value and isinstance(value, str)
        else json.dumps(value, ensure_ascii=False)
    )
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"


def _who(finding: Finding) -> str:
    return " ".join(f"{word} {fact}" for word, fact in (("by", finding.changed_by), ("at", finding.changed_at)) if fact)


def describe(finding: Finding) -> str:
    """Returns a one-line description of the finding, with who made the change and any advice."""
    declared, live = _values(finding)
    if finding.field:
        what = f"{finding.field} is {live}, declared {declared}"
    elif finding.declared is None:
        what = f"not declared: {live}"
    else:
        what = "gone" if finding.live is None else live
    within = f" in {finding.release}" if finding.release else ""
    who = f" ({_who(finding)})" if _who(finding) else ""
    return printable(f"{finding.address}{within}: {what}{who}. {finding.advice}".rstrip())


def _summary(report: DriftReport) -> str:
    count, repairable = len(report.findings), sum(each.repairable for each in report.findings)
    found = f"{count} finding{'' if count == 1 else 's'}, of which `up` repairs {repairable}"
    if report.errors:
        return f"{found}; the check is incomplete." if count else "the check is incomplete."
    return f"{found}." if count else "no drift."


def as_text(reports: Sequence[DriftReport]) -> str:
    lines = []
    for report in reports:
        lines.append(f"{report.cluster}: {_summary(report)}")
        lines += [f"  {'~' if each.repairable else '!'} {describe(each)}" for each in report.findings]
        for word, texts in (("error", report.errors), ("note", report.notes)):
            lines += [f"  {word}: {printable(line)}" for text in texts for line in text.splitlines()]
    return "\n".join(lines)


def as_markdown(reports: Sequence[DriftReport]) -> str:
    parts = []
    for report in reports:
        parts.append(f"### Drift of {code(report.cluster)}\n\n{_summary(report)[0].upper()}{_summary(report)[1:]}")
        if report.findings:
            head = ["Layer", "Object", "Field", "Declared", "Live", "Changed", "Way out"]
            rows = [head, ["---"] * len(head), *map(_row, report.findings[:_MOST_ROWS])]
            parts.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        if (more := len(report.findings) - _MOST_ROWS) > 0:
            parts.append(f"And {more} more, which `kubestrata drift` lists.")
        for word, texts in (("**Error**", report.errors), ("Note", report.notes)):
            parts += [f"{word}: {code(' '.join(text.splitlines()))}" for text in texts]
    return "\n\n".join(parts)


def _row(finding: Finding) -> list[str]:
    cells = finding.address, finding.field, *_values(finding), _who(finding), finding.advice or "kubestrata up"
    return [finding.layer, *(code(cell) if cell else "" for cell in cells)]
