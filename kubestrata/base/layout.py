"""Where the program's own folders are, in a checkout and in an installed wheel."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
PROGRAM = PACKAGE / "_program" if (PACKAGE / "_program").is_dir() else PACKAGE.parent
TEMPLATES = PROGRAM / "inventory_templates"
EXAMPLES = PROGRAM / "examples"
