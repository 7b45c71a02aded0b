from types import SimpleNamespace

import pytest

from kubestrata.base import waiting


@pytest.mark.parametrize(
    ("arguments", "moments"),
    [((5, 2), [0, 2, 4, 6]), ((0, 1), [0, 1]), ((10, 1, 4), [0, 1, 3, 7, 11])],
)
def test_the_last_attempt_comes_after_the_deadline(monkeypatch, arguments, moments):
    slept = []
    monkeypatch.setattr(waiting, "time", SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept)))
    assert [sum(slept) for _ in waiting.attempts(*arguments)] == moments
