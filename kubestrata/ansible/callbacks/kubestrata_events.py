"""An Ansible callback that prints what the runner needs as marked lines of JSON. It runs without kubestrata."""

import json
import os
import re
from typing import Any

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "kubestrata_events"
    CALLBACK_NEEDS_ENABLED = True

    def _emit(self, event: str, **fields: Any) -> None:
        line = os.environ["KUBESTRATA_EVENT_MARK"] + json.dumps({"event": event, **fields}, default=str)
        self._display.display(line, screen_only=True)

    def _about(self, result: Any) -> dict[str, Any]:
        return {"host": result._host.get_name(), "task": result._task.get_name()}

    def v2_playbook_on_play_start(self, play: Any) -> None:
        self._emit("play", name=play.get_name())

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool = False) -> None:
        self._emit("task", name=task.get_name())

    v2_playbook_on_handler_task_start = v2_playbook_on_task_start

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        """Ansible calls this in its main process before it starts the task, so waiting here holds the playbook."""
        pauses = json.loads(os.environ["KUBESTRATA_PAUSES"])
        for name in (name for name in pauses["tasks"] if name in task.get_name()):
            self._emit("pause", name=name, host=host.get_name())
            if not os.read(pauses["descriptor"], 1):
                os._exit(1)  # Ansible would turn an exception into a warning, and go on

    def v2_runner_on_ok(self, result: Any) -> None:
        for tag in result._task.tags:
            if str(tag).startswith("kubestrata-result-"):
                self._emit(
                    "result", name=tag.removeprefix("kubestrata-result-"), value=result._result, **self._about(result)
                )

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        if not ignore_errors:
            self._emit("failed", message=_message(result._result), **self._about(result))

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._emit("unreachable", message=_message(result._result), **self._about(result))

    def v2_playbook_on_stats(self, stats: Any) -> None:
        self._emit("recap", hosts={host: stats.summarize(host) for host in stats.processed})


def _message(result: Any) -> str:
    failed_items = [item for item in result.get("results") or () if isinstance(item, dict) and item.get("failed")]
    result = failed_items[0] if failed_items else result
    # `raw` runs on a terminal: the command's own words are in stdout, and only ssh's are in stderr.
    errors = re.sub(r"(Shared c|C)onnection to \S+ closed\.\s*", "", str(result.get("stderr") or ""))
    parts = (result.get("msg") or result.get("censored"), errors or result.get("stdout"))
    return "\n".join(str(part).strip() for part in parts if part)[-2000:]
