"""Move each slide's probability, value and risk into its own row, where one index serves each order."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

_FIGURES = ("probability", "value", "risk")


def upgrade() -> None:
    slides = sa.table("slides", *map(sa.column, ("id", *_FIGURES)))
    figures = sa.table("slide_figures", *map(sa.column, ("slide_id", "name", "figure")))
    of_slide = sa.select(figures.c.figure).where(figures.c.slide_id == slides.c.id)
    for name in _FIGURES:
        op.add_column("slides", sa.Column(name, sa.Double))
    moved = {name: of_slide.where(figures.c.name == name).scalar_subquery() for name in _FIGURES}
    op.execute(slides.update().values(moved))
    op.execute(figures.delete().where(figures.c.name.in_(_FIGURES)))
    for name in _FIGURES:
        op.create_index(f"ix_slides_by_{name}", "slides", [name, "created_at", "id", "call"])
