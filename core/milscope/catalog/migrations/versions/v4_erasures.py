"""Record which removals have failed, and which names have been erased from cohorts' tables."""

from alembic import op
from sqlalchemy import Column, Double, Text

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("removals", Column("failed_at", Double))
    op.add_column("cohort_slides", Column("deleted_at", Double))
    op.add_column("cohort_slides", Column("name_sha256", Text))
