"""Create the first tables."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, ForeignKey, Integer, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "slides",
        Column("id", Text, primary_key=True),
        Column("name", Text, nullable=False),
        Column("folded_name", Text, nullable=False),
        Column("registered", Boolean, nullable=False),
        Column("path", Text, nullable=False),
        Column("size_bytes", BigInteger, nullable=False),
        Column("sha256", Text, index=True),
        Column("newest_job_id", Text, nullable=False),
        Column("created_at", Double, nullable=False, index=True),
    )
    op.create_table(
        "jobs",
        Column("id", Text, primary_key=True),
        Column("slide_id", Text, ForeignKey("slides.id", ondelete="CASCADE"), nullable=False, index=True),
        Column("model", Text, nullable=False),
        Column("mpp", Double),
        Column("precision", Text, nullable=False),
        Column("priority", Integer, nullable=False),
        Column("status", Text, nullable=False),
        Column("attempts", Integer, nullable=False),
        Column("crashes", Integer, nullable=False),
        Column("worker", Text),
        Column("lease_until", Double),
        Column("stage", Text, nullable=False),
        Column("done", Integer, nullable=False),
        Column("total", Integer, nullable=False),
        Column("created_at", Double, nullable=False, index=True),
        Column("started_at", Double),
        Column("ended_at", Double),
        Column("error", JSON),
        Column("summary", JSON),
        Column("prediction", Text),
        Column("probability", Double),
        Column("probabilities", JSON),
        Column("warning_codes", Text, nullable=False),
        Column("outline", Text),
    )
    op.create_index("ix_jobs_queue", "jobs", ["status", "priority", "created_at"])
    op.create_table(
        "workers",
        Column("name", Text, primary_key=True),
        Column("host", Text, nullable=False),
        Column("alive_until", Double, nullable=False),
    )
    op.create_table(
        "tokens",
        Column("name", Text, primary_key=True),
        Column("sha256", Text, nullable=False, unique=True),
        Column("read_only", Boolean, nullable=False),
        Column("created_at", Double, nullable=False),
    )
    op.create_table(
        "browser_sessions",
        Column("sha256", Text, primary_key=True),
        Column("token_sha256", Text, nullable=False),
        Column("expires_at", Double, nullable=False),
    )
    op.create_table(
        "removals",
        Column("id", Text, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("key", Text, nullable=False),
        Column("due_at", Double, nullable=False),
    )
