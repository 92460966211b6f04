"""The bodies of the HTTP API for cohorts, and for the studies that run on them."""

from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import ConfigDict, Field

from milscope.schemas.api import JobId, JobState, SlideId
from milscope.schemas.base import Notice, Schema
from milscope.schemas.projects import DEFAULT_PROJECT, OwnProject
from milscope.schemas.table_options import TableOptions
from milscope.schemas.task import IfAny, Outcome, TaskName

StudyKind = Literal["train", "evaluate", "analyse", "distil"]
STUDY_KINDS: tuple[str, ...] = get_args(StudyKind)
CohortId = Annotated[str, Field(examples=["c41b9e0a7d2f4358b6e1a9f03c7d5e82"])]
CohortName = Annotated[str, Field(min_length=1, max_length=200, examples=["Lymph nodes 2026"])]
Cell = Annotated[str, Field(max_length=1000)]


class CohortChange(TableOptions):
    """Only what is given changes, and null clears an option."""

    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"target": "diagnosis"}]})

    name: CohortName | None = None


class LabelChange(Schema):
    """Only the cells that are given change, and null restores the table's own."""

    model_config = ConfigDict(extra="forbid")

    slide: Cell = Field(description="As the cohort's list of slides spells it.", examples=["case-17.svs"])
    row: int | None = Field(None, description="Which of several rows that name the slide. By default, all.")
    label: Cell | None = Field(None, description="Empty leaves the slide out.", examples=["tumour"])
    event: Cell | None = Field(None, description="For survival: the event, spelled as in its column.")
    name: Cell | None = Field(None, description="The slide's name, where the table misspells it.")
    patient: Cell | None = None
    split: Cell | None = None
    fold: Cell | None = None
    site: Cell | None = None
    group: Cell | None = Field(None, description="The cell in the column of `group_by`.")
    mpp: Cell | None = None


class LabelChanges(Schema):
    model_config = ConfigDict(extra="forbid")

    labels: list[LabelChange] = Field(min_length=1)
    revision: int | None = Field(None, description="If given, the cohort must still be at this revision.")


class Column(Schema):
    heading: str
    filled: int = Field(description="How many rows have a value.")
    distinct: int
    values: dict[str, int] = Field(description="The commonest values, at most ten, with their counts.")
    is_numeric: bool


class CohortSlide(Schema):
    """A row of the table."""

    row: int = Field(description="The row's number, as a spreadsheet shows it.")
    slide: str = Field(description="As the table spells it, or as it was corrected.")
    slide_id: SlideId | None
    status: Literal["slide", "features", "missing", "deleted"] = Field(
        description="What the row is matched to. Studies leave out a slide that was deleted."
    )
    patient: str | None
    label: str | None = Field(description="With any correction. Null until the cohort has a target.")
    event: IfAny[str] = None
    table_label: IfAny[str] = Field(default=None, description="The table's own cell, where it is corrected.")
    cells: dict[str, str] = Field({}, description="Those of patient, split, fold, site, group and mpp.")
    table_cells: dict[str, str] = Field({}, description="The table's own cells, wherever they are corrected.")


class CohortRow(Schema):
    """A cohort, as a list shows it."""

    id: CohortId
    name: CohortName
    project: OwnProject = DEFAULT_PROJECT
    table: str = Field(description="The name of the uploaded file.", examples=["labels.csv"])
    slide_table: str | None
    features: str | None = Field(description="The folder or file of features, if the cohort has one.")
    options: TableOptions
    revision: int = Field(description="It rises with each change to the labels or the options.")
    created_at: datetime
    deleted_slides: int = Field(description="How many of its slides have been deleted.")
    runs: int


class Cohort(CohortRow):
    columns: list[Column]
    target: str | None = Field(description="The target's heading. Null until one is found or chosen.")
    task: TaskName | None
    classes: dict[str, int] = Field(description="How many slides each class has.")
    slides: list[CohortSlide]
    problems: list[Notice] = Field(description="All that is wrong with the table, each with its row if any.")
    training_problems: list[Notice] = Field([], description="What else would make a training run fail.")
    notes: list[str] = Field(description="What was left out or assumed.")


class StudyAccepted(Schema):
    cohort_id: CohortId
    job_id: JobId


class Score(Schema):
    value: float
    low: float | None = Field(description="With `high`, the 95% interval.")
    high: float | None


class StudySummary(Schema):
    """A finished study's headline."""

    model: str = Field(description="The model that it made or used.")
    slides: int = Field(description="How many were scored or analysed.")
    no_calls: int
    left_out: int = Field(description="How many slides could not be used.")
    task: TaskName
    target: str | None
    metric: Literal["auc", "kappa", "c_index", "pearson_r"] | None = None
    score: Score | None = None
    covers: str | None = Field(None, description="Which figure the score is, and on how many slides.")
    figures: dict[str, str] = Field({}, description="The report's further figures in words, by title.")
    baseline: Score | None = Field(None, description="The linear baseline's score on the same slides.")
    accuracy: Score | None = None
    findings: list[Notice] = Field([], description="Reasons to doubt the model, the gravest first.")
    has_report: bool = Field(description="Whether it has report.html and report.json.")


class Study(JobState):
    """A job on a cohort."""

    cohort_id: CohortId
    options: dict[str, Any] = Field(description="The options that were given, merged with the cohort's.")
    revision: int = Field(description="The cohort's revision when the study was asked for.")
    problems: list[Notice] = Field(description="Where the table was refused, each problem with its row.")
    summary: StudySummary | None


class StudySlide(Outcome):
    """A slide of a finished study, with the label that the study used."""

    slide: str = Field(description="As the table spells it.")
    slide_id: SlideId | None = Field(description="Null for a feature file.")
    job_id: JobId | None = Field(description="Its own result, which opens like any analysis of a slide.")
    patient: str | None
    label: str | None
    event: IfAny[bool] = None
    fold: str | None = Field(description="The fold that held it out, or test. Null if none did.")
    is_scored: bool
    prediction: str | None = Field(description="For a scored slide, null is no call.")
