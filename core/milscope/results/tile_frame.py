"""tiles.csv as a data frame, for the client and the library alike."""

from io import BytesIO
from typing import TYPE_CHECKING

from milscope.results.summary_csv import spreadsheet_text

if TYPE_CHECKING:
    import pandas as pd


def read_tiles_csv(content: bytes) -> "pd.DataFrame":
    """Return one row for each tile, with `label` as a categorical column of the model's classes."""
    import pandas as pd

    # A class may be called "1" or "None".
    frame = pd.read_csv(BytesIO(content), dtype={"label": str}, keep_default_na=False, na_values=[""])
    frame = frame.drop(columns=["slide", "model"], errors="ignore")  # only a download has them
    classes = [column.removeprefix("prob_") for column in frame.columns if column.startswith("prob_")]
    labels = frame["label"].map({spreadsheet_text(name): name for name in classes})
    return frame.assign(label=pd.Categorical(labels, classes))
