"""Times training: one fit beside torchmil's ABMIL on TCGA's lung cohort, or `train` on large generated bags.

python -m benchmarks.training_speed lung TABLES PT_FILES    (needs `pip install torchmil`)
python -m benchmarks.training_speed large FOLDER            (writes 5.8 GB of bags there, once)
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from milscope.schemas.features import FeatureSpec
from milscope.schemas.model_card import ModelCard
from milscope.schemas.training import TrainingOptions
from milscope_models.encoders.loading import describe_encoder
from milscope_models.heads.learning.tile_pool import LabelledBag
from milscope_models.training.fit import fit_model

PEER_EPOCHS = 100
TRAINING_BAGS, TEST_BAGS, TILES, WIDTH = 400, 100, 15_000, 384
LESION_TILES = 30  # 0.2% of a bag
TISSUES = 12


def time_lung(tables: Path, features: Path) -> None:
    """Both learn from the slides outside the first fold, which are already in memory."""
    from torchmil.models import ABMIL

    rows = pd.read_csv(tables / "lung-slides.csv").merge(pd.read_csv(tables / "lung-clinical.csv"))
    paths = {path.stem: path for path in features.rglob("*.pt")}
    bags = [
        LabelledBag(
            torch.load(paths[row.slide_id], weights_only=True).float().numpy(), row.subtype, row.case_id
        )
        for row in rows.query("fold != 1").itertuples()
    ]
    classes = sorted({str(bag.target) for bag in bags})
    spec = FeatureSpec(encoder=describe_encoder("hipt"), tile_um=2048, tile_px=224)
    card = ModelCard(name="lung", classes=classes, features=spec)

    def time_fit() -> float:
        started = time.perf_counter()
        fit_model(card, bags, TrainingOptions(device="cpu"))
        return time.perf_counter() - started

    before = time_fit()
    pairs = [(bag.read()[None], torch.tensor([float(bag.target == classes[1])])) for bag in bags]
    peer = ABMIL(in_shape=(pairs[0][0].shape[-1],))
    optimiser = torch.optim.Adam(peer.parameters(), 1e-4)
    started = time.perf_counter()
    for _ in range(PEER_EPOCHS):
        for index in torch.randperm(len(pairs)).tolist():
            tiles, label = pairs[index]
            optimiser.zero_grad()
            sum(peer.compute_loss(label, tiles, None)[1].values()).backward()
            optimiser.step()
    peer_seconds, after = time.perf_counter() - started, time_fit()
    print(f"torchmil's ABMIL: {peer_seconds:.1f} s. milscope: {before:.1f} s before it, {after:.1f} s after.")
    print(f"milscope is {2 * peer_seconds / (before + after):.1f} times as fast.")


def write_large_cohort(folder: Path) -> None:
    """Each bag mixes usual tissues under its own stain. A lesion's tiles are shifted by 6 deviations."""
    rng = np.random.default_rng(0)
    tissues = rng.normal(0, 0.7, (TISSUES, WIDTH)).astype(np.float32)
    shift = rng.normal(0, 6 / WIDTH**0.5, WIDTH)
    rows = []
    for number in range(TRAINING_BAGS + TEST_BAGS):
        kinds = rng.choice(TISSUES, TILES, p=rng.dirichlet(np.ones(TISSUES)))
        tiles = rng.standard_normal((TILES, WIDTH), np.float32) + tissues[kinds]
        tiles += rng.normal(0, 0.2, WIDTH).astype(np.float32)
        if number % 2:
            tiles[rng.choice(TILES, LESION_TILES, replace=False)] += shift
        np.save(folder / f"bag_{number}.npy", tiles.astype(np.float16))
        split = "train" if number < TRAINING_BAGS else "test"
        rows.append((f"bag_{number}", "tumour" if number % 2 else "normal", split))
    pd.DataFrame(rows, columns=["slide", "label", "split"]).to_csv(folder / "labels.csv", index=False)


def time_large(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "labels.csv").exists():
        write_large_cohort(folder)
    with tempfile.TemporaryDirectory() as work:
        command = [sys.executable, "-m", "milscope_cli", "train", folder / "labels.csv", "--features", folder]
        command += [
            "--encoder",
            "drawn",
            "--negative-class",
            "normal",
            "--name",
            "large",
            "--out",
            f"{work}/out",
        ]
        started = time.perf_counter()
        subprocess.run(command, check=True, env=os.environ | {"MILSCOPE_DATA_DIR": f"{work}/data"})
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{time.perf_counter() - started:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} s of CPU), "
        f"at most {usage.ru_maxrss / 1e6:.2f} GB."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", choices=["lung", "large"])
    parser.add_argument("folders", nargs="+", type=Path)
    arguments = parser.parse_args()
    (time_lung if arguments.cohort == "lung" else time_large)(*arguments.folders)


if __name__ == "__main__":
    main()
