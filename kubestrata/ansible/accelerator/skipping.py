"""Skips a task without forking a worker for it. Three in five of kubespray's tasks end at their `when`.

Ansible's own executor runs in the main process, on copies, as far as the condition. If that is true, fails or uses a
lookup, which may have effects, the attempt is dropped and a worker starts from the beginning.
"""

import importlib
import threading
from typing import Any

from .journal import Journal


class NeedsWorker(BaseException):
    """Not an `Exception`, which Ansible would turn into the task's failure."""


def install(journal: Journal) -> None:
    workers: Any = importlib.import_module("ansible.executor.process.worker")
    templar_class = importlib.import_module("ansible.template").Templar
    start, look_up, executor_class = workers.WorkerProcess.start, templar_class._lookup, workers.TaskExecutor
    trial = threading.local()

    def look_up_in_worker(templar: Any, /, *args: Any, **kwargs: Any) -> Any:
        if getattr(trial, "running", False):
            raise NeedsWorker
        return look_up(templar, *args, **kwargs)

    def skip_or_start(worker: Any) -> Any:
        task = worker._task
        if not task.when or task.loop is not None or task.loop_with or task.delegate_to:
            return start(worker)
        trial.running = True
        try:
            result = executor_class(
                worker._host,
                _stopping_at_condition(task),
                worker._task_vars.copy(),
                worker._play_context,
                None,
                worker._loader,
                worker._shared_loader_obj,
                worker._final_q,
                worker._variable_manager,
            ).run()
        except (NeedsWorker, Exception):
            result = {}
        finally:
            trial.running = False
        if not result.get("skipped"):
            return start(worker)
        journal.learned["skips"] += 1
        return worker._final_q.send_task_result(worker._host.name, task._uuid, result, task_fields=task.dump_attrs())

    templar_class._lookup = look_up_in_worker
    workers.WorkerProcess.start = skip_or_start


def _stopping_at_condition(task: Any) -> Any:
    def evaluate(templar: Any, variables: Any) -> Any:
        holds, condition = task.evaluate_conditional_with_result(templar, variables)
        if holds:
            raise NeedsWorker
        return holds, condition

    twin = object.__new__(type(task))
    vars(twin).update(vars(task), evaluate_conditional_with_result=evaluate)
    return twin
