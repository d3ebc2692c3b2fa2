"""The table of tasks."""

from collections.abc import Iterable
from typing import Any

from morphora.messages.errors import InputError
from morphora.tasks.classes.task import Classification
from morphora.tasks.survival.task import Survival
from morphora.tasks.task import Task
from morphora.tasks.values.task import Regression

# A model has the first task that is for it. The last is for any model.
TASKS: tuple[Task, ...] = (Survival(), Regression(), Classification())


def task_of(models: Iterable[Any]) -> Task:
    """Return the one task that some unfitted models solve."""
    models = list(models)
    tasks = {next(task for task in TASKS if task.is_for(model)) for model in models}
    if len(tasks) > 1:
        kinds = " and ".join(sorted(task.wording.models for task in tasks)).capitalize()
        raise InputError(f"{kinds} cannot be evaluated together; expected models of one kind.")
    return tasks.pop().set_by(models)
