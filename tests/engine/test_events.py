import pytest

from kubestrata.engine.events import Listener


@pytest.mark.parametrize("error", ["Resource monitor has terminated, shutting down", "update failed"])
def test_a_program_that_is_interrupted_as_it_leaves_shows_no_traceback(error):
    said = []
    listener = Listener("lab-apps", said.append, said.append, applying=True)
    command = "urn:pulumi:lab-cluster::site::command:local:Command::command/kubespray"
    for severity, text, urn in (
        ("info#err", "the user's own line", None),
        ("error", error, None),
        ("info#err", "Traceback (most recent call last):", None),
        ("info#err", "a step that still runs", command),
    ):
        listener({"diagnosticEvent": {"message": text, "severity": severity, "urn": urn}})
    assert (said, listener.outcome.errors) == (["the user's own line", "a step that still runs"], [])
