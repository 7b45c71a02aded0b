"""Kubernetes' quantities, which have many spellings."""

import re
from decimal import Decimal

_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)([KMGTPE]i|[numkMGTPE])?", re.ASCII)
_UNITS = {unit: Decimal(1000) ** power for power, unit in enumerate(("n", "u", "m", None, *"kMGTPE"), -3)} | {
    f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)
}
_HOLDERS = frozenset({
    "capacity", "default", "defaultRequest", "hard", "limits", "max", "maxLimitRequestRatio", "min", "podFixed",
    "requests", "target",
})  # fmt: skip
_FIELDS = frozenset({"divisor", "sizeLimit"})


def amount(value: object) -> Decimal | None:
    match = _QUANTITY.fullmatch(str(value))
    return Decimal(match[1]) * _UNITS[match[2]] if match else None


def is_same_quantity(path: tuple[str | int, ...], one: object, other: object) -> bool:
    """Whether both are the same amount, in a field where Kubernetes reads a quantity. As labels, 1 and 1000m differ."""
    is_quantity = path[-1] in _FIELDS or (len(path) > 1 and path[-2] in _HOLDERS)
    return is_quantity and amount(one) is not None and amount(one) == amount(other)
