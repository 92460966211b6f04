"""Checks a GPU's features and training against the CPU's, and times them beside a plain loop.

    python -m benchmarks.gpu_check [--rehearse]

It draws its own slide and uses random weights, so it needs no network, and no OpenVINO. It fails if the
GPU's answers differ, and never for being slow. A rehearsal runs tiny inputs on a simulated GPU.
"""

import argparse
import itertools
import shutil
import tempfile
import time
from contextlib import nullcontext
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import simplejpeg
import tifffile
import torch
from PIL import Image
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity

from benchmarks import plain_loop, reading
from benchmarks.fast_agreement import probability_gap
from benchmarks.speed_models import ARCHITECTURES, add_model
from milscope.errors import MilscopeError
from milscope.schemas.features import FeatureSpec
from milscope.schemas.model_card import ModelCard
from milscope.schemas.training import TrainingOptions
from milscope.settings import Settings
from milscope.slides.opening import open_slide
from milscope_models.devices import choose_device
from milscope_models.encoders.loading import describe_encoder, load_encoder
from milscope_models.heads.learning.tile_pool import LabelledBag
from milscope_models.training.fit import fit_model
from milscope_pipelines.analyse.analyser import Analyser
from milscope_pipelines.analyse.requests import AnalysisRequest
from milscope_pipelines.features import fast as screening
from milscope_pipelines.features.embedding.batches import cpu_batches
from tests.drawing import draw_texture

MPP, PATTERN_PX, CHUNK_PX = 0.25, 2048, 256
COMPARED_TILES, LEAST_COSINE, MOST_FAST_GAP, LEAST_ACCURACY = 16, 0.999, 0.02, 0.9
FEATURE_WIDTH = 384


@dataclass(frozen=True)
class Sizes:
    patterns: int  # along the slide's side; each holds 4 × 4 tiles
    loop_tiles: int
    bags: int  # to learn from; half as many more are for the test
    bag_tiles: int
    epochs: int  # of the plain loop
    blocks: int | None = None  # of a transformer, if not all


FULL, REHEARSAL = Sizes(36, 4000, 100, 4000, 100), Sizes(2, 8, 20, 150, 1, blocks=1)


def write_slide(path: Path, patterns: int) -> Path:
    """A 40x scan that is all tissue. One pattern repeats, which saves milscope nothing."""
    pattern = Image.fromarray(draw_texture(PATTERN_PX, PATTERN_PX, grain_px=16))
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for scale in (1, 4, 16):
            pixels = np.tile(np.asarray(pattern.reduce(scale)), (2, 2, 1))
            count, side_px = len(pixels) // CHUNK_PX, patterns * PATTERN_PX // scale
            squares = pixels.reshape(count, CHUNK_PX, count, CHUNK_PX, 3).swapaxes(1, 2).copy()
            chunks = [
                [simplejpeg.encode_jpeg(each, 70, colorsubsampling="420") for each in row] for row in squares
            ]
            places = itertools.product(range(-(-side_px // CHUNK_PX)), repeat=2)
            tiff.write(
                (chunks[row % count][column % count] for row, column in places),
                shape=(side_px, side_px, 3),
                dtype=np.uint8,
                tile=(CHUNK_PX, CHUNK_PX),
                compression="zlib",
                description=f"Aperio Image Library v12.0.0\n{side_px}x{side_px}|MPP = {MPP}",
                metadata=None,
            )
    # tifffile writes even finished JPEG only with imagecodecs, which would double the bundle.
    with tifffile.TiffFile(path, mode="r+") as written:
        for page in written.pages:
            page.tags["Compression"].overwrite(tifffile.COMPRESSION.JPEG)
            page.tags["PhotometricInterpretation"].overwrite(tifffile.PHOTOMETRIC.YCBCR)
    return path


def check_encoder(name: str, slide: Path, work: Path, sizes: Sizes) -> list[str]:
    """Print the encoder's row, and return what is wrong."""
    add_model(name, work, **({"depth": sizes.blocks} if sizes.blocks and name.startswith("vit") else {}))
    analyser = Analyser(Settings(data_dir=work / "data", device="cuda"))
    warm = analyser.analyse(AnalysisRequest(write_slide(work / "small.svs", 1), name))
    spec, encoder = warm.card.features, load_encoder(warm.card.features.encoder, warm.card.features.tile_px)
    with open_slide(work / "small.svs") as small:
        _, pixels = cpu_batches(small, warm.tiles, spec)(range(COMPARED_TILES))
    on_gpu = torch.from_numpy(analyser.embedder.engine(spec).encode(pixels))
    on_cpu = encoder(pixels)
    cosine = cosine_similarity(on_gpu, on_cpu).min().item()
    # Random weights give all tiles similar features, so each must also be nearest to its own.
    is_own = torch.cdist(on_gpu, on_cpu).argmin(1).tolist() == list(range(COMPARED_TILES))

    # `fast` goes first, since it would use stored exact features.
    fast = analyser.analyse(AnalysisRequest(slide, name, precision="fast"))
    shutil.rmtree(work / "data" / "features")
    exact = analyser.analyse(AnalysisRequest(slide, name))
    tiles = plain_loop.SlideTiles(slide, exact.result.slide, exact.tiles, sizes.loop_tiles)
    loop_rate = plain_loop.tiles_per_second(tiles, encoder.backbone, choose_device("cuda"))
    gap, count = probability_gap(exact, fast), exact.result.tile_count
    times = (each.result.seconds["total"] for each in (exact, fast))
    cells = " | ".join(f"{seconds:.1f} s, {count / seconds / loop_rate:.1f} times" for seconds in times)
    print(f"| {name} | {count:,} | {loop_rate:.0f} | {cells} | {cosine:.6f} | {gap:.4f} |", flush=True)
    if note := fast.result.provenance.computation.note:
        print(f"| | | | | {note} | | |")
    faults = {
        f"{name}: its features differ from the CPU's": not (is_own and cosine >= LEAST_COSINE),
        f"{name}: `fast` differs from `exact`": not gap <= MOST_FAST_GAP,
    }
    return [fault for fault, is_so in faults.items() if is_so]


def check_training(sizes: Sizes) -> list[str]:
    """A GPU draws other random numbers, so the two models are compared by their answers on new bags."""
    random, bags = np.random.default_rng(0), []
    for number in range(sizes.bags * 3 // 2):
        tiles = random.standard_normal((sizes.bag_tiles, FEATURE_WIDTH), np.float32)
        tiles[:40, :64] += 2 * (number % 2)
        bags.append(LabelledBag(tiles, ("normal", "tumour")[number % 2]))
    spec = FeatureSpec(encoder=describe_encoder("drawn"), tile_um=128, tile_px=224)
    card = ModelCard(name="drawn", classes=["normal", "tumour"], negative_class="normal", features=spec)
    training, test, faults = bags[: sizes.bags], bags[sizes.bags :], []
    print("\n| Training | Seconds | Right on new bags |\n|---|---|---|")
    for device in ("cuda", "cpu"):
        started = time.perf_counter()
        model = fit_model(card, training, TrainingOptions(device=device)).model
        seconds = time.perf_counter() - started
        chances = [model.predict(np.asarray(bag.features)).outcome.probabilities for bag in test]
        right = np.mean([each[bag.target] > 0.5 for each, bag in zip(chances, test, strict=True)])
        print(f"| milscope on {device} | {seconds:.1f} | {right:.0%} |", flush=True)
        faults += [f"training on {device} learned too little"] * bool(right < LEAST_ACCURACY)
    print(
        f"| plain loop on cuda, {sizes.epochs} epochs | {time_plain_training(training, sizes.epochs):.1f} | |"
    )
    return faults


def time_plain_training(bags: list[LabelledBag], epochs: int) -> float:
    """One attention network that learns from a whole bag at a time, as the papers' code does."""
    device, nn = choose_device("cuda"), torch.nn
    attend = nn.Sequential(nn.Linear(FEATURE_WIDTH, 128), nn.Tanh(), nn.Linear(128, 1), nn.Softmax(0)).to(
        device
    )
    classify = nn.Linear(FEATURE_WIDTH, 1).to(device)
    optimiser = torch.optim.Adam([*attend.parameters(), *classify.parameters()], 1e-4)
    pairs = [(bag.read(), torch.tensor([[float(bag.target == "tumour")]])) for bag in bags]
    started = time.perf_counter()
    for pair in pairs * epochs:
        tiles, label = (each.to(device) for each in pair)
        optimiser.zero_grad()
        binary_cross_entropy_with_logits(classify(attend(tiles).T @ tiles), label).backward()
        optimiser.step()
    torch.cuda.synchronize(device)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rehearse", action="store_true")
    sizes = REHEARSAL if parser.parse_args().rehearse else FULL
    if sizes is REHEARSAL:
        import_module("tests.simulated_gpu.sitecustomize")
        torch.autocast = lambda *_, **__: nullcontext()  # a CPU takes minutes over half precision
        screening.MIN_SCREENED_TILES = 0
    try:
        print(f"{torch.cuda.get_device_name(choose_device('cuda'))}, torch {torch.__version__}\n")
    except MilscopeError as error:
        raise SystemExit(f"{error.message} With no GPU, rehearse: make gpu-check REHEARSE=1") from None
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        slide = write_slide(work / "slide.svs", sizes.patterns)
        print("| Encoder | Tiles | Plain loop, tiles/s | `exact` | `fast` | Cosine | Gap of `fast` |")
        print("|---" * 7 + "|")
        faults = [fault for name in ARCHITECTURES for fault in check_encoder(name, slide, work, sizes)]
        print()
        reading.print_rates(write_slide(work / "read.svs", min(sizes.patterns, 16)), work / "data")
    faults += check_training(sizes)
    if faults:
        raise SystemExit("\n".join(["Failed:", *faults]))
    print("\nThe GPU agrees with the CPU.")


if __name__ == "__main__":
    main()
