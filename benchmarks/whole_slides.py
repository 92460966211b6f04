"""Cross-validates models on the Histopathology Atlas's whole H&E slides, and tries them on its other stains.

python -m benchmarks.whole_slides atlas/labels.csv --encoder resnet18 --tile-um 256 --tile-px 128

The table has the columns slide, patient, label, organ and stain.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import pandas as pd

import milscope
from milscope.reports.wording import estimate_text
from milscope.schemas.base import Notice

GUT = {"appendix", "colon", "duodenum", "oesophagus", "small intestine", "stomach"}


def kind_of(no_call: Notice | None) -> str:
    if no_call and no_call.code == "unfamiliar_tissue":
        return "refused for its stain" if "another stain" in no_call.message else "refused for its tissue"
    return no_call.code if no_call else "called"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--encoder", default="lymph-node")
    parser.add_argument("--tile-um", type=float)
    parser.add_argument("--tile-px", type=int)
    options = vars(parser.parse_args())
    table = options.pop("table")
    rows = pd.read_csv(table)
    rows["system"] = ["gut" if it in GUT else "liver" if it == "liver" else "other" for it in rows.organ]
    others = [table.parent / name for name in rows.query("stain != 'H&E'").slide]
    with tempfile.TemporaryDirectory() as work:
        rows.query("stain == 'H&E'").to_csv(f"{work}/slides.csv", index=False)
        for target in ("label", "system"):
            name = f"atlas-{target}"
            study = {
                "name": name,
                "target": target,
                "folds": 5,
                "slides": table.parent,
                "out": f"{work}/{name}",
            }
            report = milscope.train(
                f"{work}/slides.csv", replace=True, progress=False, **study, **options
            ).report
            print(f"{target}: AUC {estimate_text(report.comparison.model)}")
            print("  held-out H&E:", dict(Counter(kind_of(slide.no_call) for slide in report.slides)))
            outcomes = milscope.predict(others, model=name, progress=False)
            kinds = [kind_of(one.result.no_call) if one.result else one.error.code for one in outcomes]
            print("  other stains:", dict(Counter(kinds)), flush=True)


if __name__ == "__main__":
    main()
