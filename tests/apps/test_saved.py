"""A release that 0.1.0 saved is upgraded only for a reason."""

import pytest

from kubestrata.apps.saved import PROVIDERS_RELEASE, SavedRelease
from kubestrata.helm.charts import chart_digest
from kubestrata.helm.revisions import Revision
from tests.support.state import resource

COPY = "./.kubestrata/.charts/6942213ae63e"  # what 0.1.0 called its copy of the chart below, for the first values
SIGNED = "kubestrata site/lab: chart 0123456789ab"


@pytest.mark.parametrize(
    ("values", "description", "holds"),
    [
        ({"a": {"gone": None}, "b": 1}, SIGNED, True),
        ({"a": {"gone": None}, "b": 2}, SIGNED, False),
        ({"a": {"gone": None, "too": None}, "b": 1}, SIGNED, False),
        ({"a": {}, "b": 1}, SIGNED, False),
        ({"a": {"gone": None}, "b": 1}, "Rollback to 1", False),
    ],
)
def test_its_nulls_were_taken_out_of_a_copy_of_the_chart(site, values, description, holds):
    chart = site.write("c/Chart.yaml", "name: c\nversion: 1.0.0\n").parent
    saved = SavedRelease(resource("release/a/r", {"chart": COPY, "description": SIGNED}, PROVIDERS_RELEASE))
    content = {"config": {"a": {}, "b": 1}, "info": {"description": description}}
    last = Revision({"metadata": {"uid": "f" * 36}}, content, ever_deployed=True)
    assert saved.holds("site/lab", SIGNED, "./c", chart_digest(chart), values, last) == holds
    saved.require_chart(chart, site.root)
    assert (site.root / COPY / "Chart.yaml").is_file()
