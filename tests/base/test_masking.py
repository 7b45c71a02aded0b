import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubestrata.base.masking import Masker

ENCODINGS = [
    str,
    json.dumps,
    lambda text: json.dumps(json.dumps(text, ensure_ascii=False), ensure_ascii=False),
    lambda text: quote(text, safe=""),
    lambda text: text.encode().hex(),
    lambda text: "\n    ".join(text.splitlines()),
    *(lambda text, start=start: base64.b64encode(f"{start}{text}!".encode()).decode() for start in ("", "a", "ab")),
]


@given(
    st.lists(st.text("abcXYZ019é\"\\'<&% ", min_size=12, max_size=30).map("k{}k".format), min_size=1, max_size=3).map(
        "\n".join
    )
)
def test_no_encoding_of_a_secret_is_left_in_a_message(secret):
    for encode in ENCODINGS:
        masked = Masker([secret]).message(f"Invalid value: {encode(secret)}: must be shorter")
        rest = masked.removeprefix("Invalid value: ").removesuffix(": must be shorter")
        assert len("".join(rest.replace("[secret]", "").split())) <= 12, masked


def test_a_message_may_cut_a_secret_short_and_a_short_secret_hides_no_other_word():
    assert Masker(["correct-horse-battery"]).message("near ...RRECT-HORSE-b|...") == "near ...[secret]|..."
    assert Masker(["on"]).text("connection is on") == "connection is [secret]"


@pytest.mark.parametrize(
    ("new", "old", "shown"),
    [
        ("hunter22", "earlier", "[secret]"),
        ("a\npassword: hunter22\nb", "changed\npassword: earlier\nb", "changed\n[secret]\nb"),
        (
            [{"name": "A", "value": "hunter22"}],
            [{"name": "A", "value": "earlier"}],
            [{"name": "A", "value": "[secret]"}],
        ),
        ("plain", "earlier", "earlier"),
    ],
)
def test_what_stood_in_a_secrets_place_is_hidden_too(new, old, shown):
    assert Masker(["hunter22"]).pair(new, old)[1] == shown
