"""The manual's pages and their blocks of code, and a shell that plays the sessions among those."""

import html
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from kubestrata.base.layout import PROGRAM

PAGES = [PROGRAM / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")] + sorted(
    PROGRAM.glob("docs/*.md")
)
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_COLOURS = {"+": "#7ee787", "~": "#e3b341", "-": "#ff7b72", "$": "#8b949e"}


def blocks(kind, pages=PAGES):
    return [(page, text) for page in pages for found, text in BLOCK.findall(page.read_text()) if found == kind]


@dataclass
class Shell:
    folder: Path
    env: dict

    def run(self, command):
        """Returns what a terminal shows but for progress. A `cd` and an `export` last."""
        script = f'{command}\nprintf "\\0"; env -0'
        done = subprocess.run(
            ["bash", "-c", script], cwd=self.folder, env=self.env, input="", capture_output=True, text=True
        )
        shown, *variables = done.stdout.split("\0")[:-1]
        self.env = dict(each.split("=", 1) for each in variables)
        self.folder = Path(self.env["PWD"])
        assert "Traceback" not in done.stderr and "not found" not in done.stderr, done.stderr
        return shown + "".join(re.findall(r"(?m)^(?:error|warning): .*\n", done.stderr))

    def play(self, kind, text):
        """Carries a block out, and returns it with the real output."""
        first, _, rest = text.partition("\n")
        if kind == "console":
            return "".join(f"$ {command}\n{self.run(command)}" for command in re.findall(r"(?m)^\$ (.*)", text))
        if kind == "yaml":
            (self.folder / first.removeprefix("# ")).write_text(rest)
        elif kind == "diff":
            file, lines = self.folder / first.removeprefix("--- "), rest.splitlines(keepends=True)
            old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
            assert file.read_text().count(old) == 1, old
            file.write_text(file.read_text().replace(old, new))
        return text


def picture(session):
    lines = session.splitlines()
    width, height = 48 + round(7.9 * max(map(len, lines))), 36 + 19 * len(lines)
    rows = (
        f'<text x="20" y="{32 + 19 * n}" fill="{_COLOURS.get(line.lstrip()[0], "#e6edf3")}" xml:space="preserve">'
        f"{html.escape(line)}</text>\n"
        for n, line in enumerate(lines)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-size="13" '
        f'font-family="ui-monospace, Menlo, Consolas, monospace">\n'
        f'<rect width="100%" height="100%" rx="8" fill="#0d1117"/>\n{"".join(rows)}</svg>\n'
    )
