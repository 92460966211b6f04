"""Give each job a kind, a payload and a parent, move what lists need to slides, and add cohorts."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy import JSON, Boolean, Column, Double, ForeignKey, Integer, Text

from milscope.catalog.worklist import figure_columns, figures_of, name_columns, result_columns
from milscope.schemas.api import Summary

revision = "2"
down_revision = "1"

_OPTIONS = ("model", "mpp", "precision")


def upgrade() -> None:
    _add_cohorts()
    _add_columns()
    tables = sa.MetaData()
    tables.reflect(op.get_bind(), only=["slides", "jobs", "slide_figures"])
    _fill_columns(tables.tables["slides"], tables.tables["jobs"], tables.tables["slide_figures"])
    # SQLite before 3.35 cannot drop a column, so Alembic copies the table there.
    with op.batch_alter_table("jobs") as jobs:
        for name in (*_OPTIONS, "prediction", "probability", "probabilities", "warning_codes"):
            jobs.drop_column(name)
        jobs.alter_column("outline", new_column_name="attachment")
        jobs.alter_column("slide_id", nullable=True)
        jobs.alter_column("kind", nullable=False)
        jobs.alter_column("payload", nullable=False)
        jobs.create_foreign_key("jobs_parent_id_fkey", "jobs", ["parent_id"], ["id"], ondelete="CASCADE")
        jobs.create_foreign_key("jobs_cohort_id_fkey", "cohorts", ["cohort_id"], ["id"], ondelete="CASCADE")
    op.create_index("ix_jobs_cohort_id", "jobs", ["cohort_id"])
    op.drop_index("ix_jobs_created_at", "jobs")
    op.create_index("ix_jobs_by_created", "jobs", ["created_at", "kind"])
    op.create_index("ix_jobs_parent_id", "jobs", ["parent_id"])
    op.drop_index("ix_slides_created_at", "slides")
    op.create_index("ix_slides_by_created", "slides", ["created_at", "id"])
    op.create_index("ix_slides_by_name", "slides", ["sort_name", "id"])
    op.create_index("ix_slide_figures_sorted", "slide_figures", ["name", "figure", "slide_id"])
    _add_annotations()


def _add_cohorts() -> None:
    op.create_table(
        "cohorts",
        Column("id", Text, primary_key=True),
        Column("name", Text, nullable=False),
        Column("table_name", Text, nullable=False),
        Column("slide_table_name", Text),
        Column("features", Text),
        Column("options", JSON, nullable=False),
        Column("corrections", JSON, nullable=False),
        Column("revision", sa.Integer, nullable=False),
        Column("created_at", Double, nullable=False),
    )
    op.create_table(
        "cohort_slides",
        Column("cohort_id", Text, ForeignKey("cohorts.id", ondelete="CASCADE"), primary_key=True),
        Column("name", Text, primary_key=True),
        Column("slide_id", Text, ForeignKey("slides.id", ondelete="SET NULL"), index=True),
        Column("is_fixed", Boolean, nullable=False),
    )


def _add_columns() -> None:
    for name in ("kind", "parent_id", "cohort_id"):
        op.add_column("jobs", Column(name, Text))
    for name in ("payload", "rounds"):
        op.add_column("jobs", Column(name, JSON))
    for name in ("sort_name", "model", "warning_codes"):
        op.add_column("slides", Column(name, Text, nullable=False, server_default=""))
    for name in ("result_job_id", "call"):
        op.add_column("slides", Column(name, Text))
    op.add_column("slides", Column("no_call", Boolean, nullable=False, server_default=sa.text("FALSE")))
    op.create_table(
        "slide_figures",
        Column("slide_id", Text, ForeignKey("slides.id", ondelete="CASCADE"), primary_key=True),
        Column("name", Text, primary_key=True),
        Column("figure", Double, nullable=False),
    )


def _add_annotations() -> None:
    op.create_table(
        "annotation_revisions",
        Column("slide_id", Text, ForeignKey("slides.id", ondelete="CASCADE"), primary_key=True),
        Column("revision", Integer, primary_key=True),
        Column("author", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("added", Integer, nullable=False),
        Column("removed", Integer, nullable=False),
    )
    op.create_table(
        "annotations",
        Column("slide_id", Text, ForeignKey("slides.id", ondelete="CASCADE"), primary_key=True),
        Column("added_in", Integer, primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("removed_in", Integer),
        Column("feature", Text, nullable=False),
    )


def _fill_columns(slides: sa.Table, jobs: sa.Table, figures: sa.Table) -> None:
    read = op.get_bind().execute
    new_jobs, models, last_results = {}, {}, {}
    oldest_first = sa.select(*jobs.c["id", "slide_id", "status", "summary", *_OPTIONS]).order_by("created_at")
    for job in read(oldest_first):
        new_jobs[job.id] = {"kind": "analyse_slide", "payload": {key: getattr(job, key) for key in _OPTIONS}}
        models[job.id] = job.model
        if job.status == "succeeded":
            last_results[job.slide_id] = job
    _update(jobs, new_jobs)

    new_slides, new_results, new_figures = {}, {}, []
    for slide in read(sa.select(*slides.c["id", "name", "newest_job_id"])):
        new_slides[slide.id] = {"model": models[slide.newest_job_id], **name_columns(slide.name)}
    for slide_id, job in last_results.items():
        summary = Summary.model_validate(job.summary)
        new_results[slide_id] = {"result_job_id": job.id, "model": job.model, **result_columns(summary)}
        for name, figure in (figure_columns(summary) | figures_of(summary)).items():
            if figure is not None:
                new_figures.append({"slide_id": slide_id, "name": name, "figure": figure})
    _update(slides, new_slides)
    _update(slides, new_results)
    op.bulk_insert(figures, new_figures)


def _update(table: sa.Table, columns_by_id: dict[str, dict[str, Any]]) -> None:
    if rows := [{"row_id": row_id, **columns} for row_id, columns in columns_by_id.items()]:
        op.get_bind().execute(table.update().where(table.c.id == sa.bindparam("row_id")), rows)
