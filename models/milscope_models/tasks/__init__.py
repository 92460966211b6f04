"""The registry of tasks."""

from milscope.schemas.model_card import ModelCard
from milscope.schemas.task import TaskName
from milscope_models.tasks.classes import ClassesTask, GradeTask
from milscope_models.tasks.number import NumberTask
from milscope_models.tasks.survival import SurvivalTask
from milscope_models.tasks.task import Task

TASKS: dict[TaskName, type[Task]] = {
    "classes": ClassesTask,
    "grade": GradeTask,
    "number": NumberTask,
    "survival": SurvivalTask,
}


def task_of(card: ModelCard) -> Task:
    return TASKS[card.task](card)
