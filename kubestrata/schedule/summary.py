"""Plans and checks as text and as Markdown."""

import html
import json
import re
from itertools import accumulate

from kubestrata.base.changes import Change
from kubestrata.changes import text
from kubestrata.drift import wording
from kubestrata.drift.wording import code
from kubestrata.engine.planning import Plan
from kubestrata.schedule.results import Results

_SUMMARY_LIMIT = 1_000_000  # GitHub drops a job's summary that is longer than 1 MiB
COMMENT_LIMIT = 60_000  # and refuses a comment of more than 65,536 characters
_LINES = 100  # of one change
_URGENCY = {"delete": 0, "replace": 0, "create": 2, "run": 2}
_CUT = "\n\n(The rest is cut off. `--format text` prints it all.)"


def render(results: Results, form: str, *, full: bool = False, colour: bool = False) -> str:
    if form == "markdown":
        return shortened(as_markdown(results), _SUMMARY_LIMIT)
    return json.dumps(results.as_json(), indent=2) if form == "json" else as_text(results, full=full, colour=colour)


def as_text(results: Results, *, full: bool = False, colour: bool = False) -> str:
    parts = [wording.as_text(results.reports)] if results.reports else []
    parts += [f"Plan of {name}:\n{plan.as_text(full=full, colour=colour)}" for name, plan in results.plans.items()]
    parts += [f"error: {name}: {cause}" for name, cause in results.failures]
    return "\n\n".join(part.rstrip() for part in parts)


def as_markdown(results: Results) -> str:
    """Renders the results as Markdown. Errors come first, so that they survive if the text is cut short."""
    parts = [f"### Error in {code(name)}\n\n{as_list(cause.splitlines())}" for name, cause in results.failures]
    parts += [wording.as_markdown(results.reports)] if results.reports else []
    # Beside a drift report, a plan's warnings only repeat it.
    room = COMMENT_LIMIT // max(len(results.plans), 1)
    parts += [_plan(name, plan, room, warnings=not results.reports) for name, plan in results.plans.items()]
    return "\n\n".join(part.rstrip() for part in parts)


def shortened(text: str, limit: int) -> str:
    """Cuts the text to at most `limit` bytes, after a whole line so that no code span loses its closing mark."""
    if len(text.encode()) <= limit:
        return text
    return text.encode()[: limit - len(_CUT)].decode(errors="ignore").rpartition("\n")[0] + _CUT


def _plan(name: str, plan: Plan, room: int, *, warnings: bool) -> str:
    """A table of the changes, then each one's values in a fold. Deletions are the last to be left out."""
    stacks = dict.fromkeys(each.stack for each in plan.changes)
    groups = [
        group for stack in stacks for group in text.grouped([each for each in plan.changes if each.stack == stack])
    ]
    groups.sort(key=lambda group: min(_URGENCY.get(each.action, 1) for each in group))
    listed = (each for group in groups for each in group if each is group[0] or _URGENCY.get(each.action) == 0)
    rows = [
        f"| {code(each.stack)} | {each.action} | {code(each.address)} | {', '.join(map(code, each.fields[:8]))} |"
        for each in listed
    ]
    head = ["| Stack | Action | Address | Fields |", "| --- | --- | --- | --- |"]
    parts = [
        f"### Plan of {code(name)}: {plan.headline.lower()}",
        as_list([*plan.notes, *(f"Left out: {text.headline(each)}" for each in plan.left_out[:50])]),
        "\n".join(f"- Warning: {code(warning)}" for warning in plan.warnings if warnings),
        "\n".join(f"{number}. {code(step.text)}" for number, step in enumerate(plan.steps, 1)),
        "\n".join([*head, *(fitting := _within(rows, room // 2))]) if rows else "",
    ]
    if rows and len(fitting) < len(rows):
        parts.append(f"And {len(rows) - len(fitting)} more, which `kubestrata plan` lists.")
    room -= sum(map(len, parts))
    folds = [
        _fold(group, room // 2)
        for group in groups
        if len(group) > 1 or group[0].diff or group[0].note or group[0].unknown
    ]
    parts += (shown := _within(folds, room))
    if len(shown) < len(folds):
        parts.append(
            f"The values of {len(folds) - len(shown)} more changes do not fit. `kubestrata plan --full` shows them."
        )
    return "\n\n".join(filter(None, parts))


def _fold(group: list[Change], room: int) -> str:
    lines = list(text.group_lines(group, _LINES))
    if len(_within(lines, room)) < len(lines):
        lines = list(text.group_lines(group, _LINES // 5, of_new=0))
    shown = _within(lines, room)
    # A diff is coloured by its first column.
    body = "\n".join(re.sub(r"^( *)([-+]) ", r"\2\1 ", line) for line in [*shown, *["…"] * (len(shown) < len(lines))])
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    title = html.escape(wording.printable(text.headline(group[0])))
    return f"<details><summary><code>{title}</code></summary>\n\n{fence}diff\n{body}\n{fence}\n\n</details>"


def _within(texts: list[str], room: int) -> list[str]:
    return [each for each, used in zip(texts, accumulate(len(each) + 2 for each in texts), strict=True) if used <= room]


def as_list(lines: list[str]) -> str:
    return "\n".join(f"- {code(line)}" for line in lines if line.strip())
