"""Add projects. All that is stored belongs to the default one, and every token reaches them all."""

from alembic import op
from sqlalchemy import JSON, Column, Text

revision = "5"
down_revision = "4"


def upgrade() -> None:
    projects = op.create_table("projects", Column("name", Text, primary_key=True))
    op.bulk_insert(projects, [{"name": "default"}])
    for table in ("slides", "cohorts", "jobs"):
        op.add_column(table, Column("project", Text, nullable=False, server_default="default"))
    op.add_column("tokens", Column("projects", JSON))
