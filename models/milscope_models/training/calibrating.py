"""Fits a calibration, and each head's share of the answer, to bags that the networks did not learn from."""

import statistics
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from milscope.schemas.model_card import Calibration, HeadCalibration
from milscope_models.heads.head import Head
from milscope_models.heads.learning.descent import minimise, tile_relevance
from milscope_models.heads.learning.tile_pool import TilePool
from milscope_models.network import mean_output, pool_whole
from milscope_models.tasks.task import Task

PASTED_NEGATIVES = (2, 9)
# A new patient's normal tissue fools a model more often than its own cohort's does. So this share of the
# negative bags is scored with one lesion tile added, as a look-alike.
LOOK_ALIKE_SHARE = 0.5
Ensembles = Mapping[str, Sequence[Head]]


class ScoredBags(NamedTuple):
    outputs: dict[str, Tensor]  # (bags, outputs), for each head
    tile_counts: Tensor
    targets: Tensor


@torch.no_grad()
def score_bags(ensembles: Ensembles, pool: TilePool, chosen: Tensor, *, paste: bool = True) -> ScoredBags:
    """Score these bags. With a negative class, each is also scored with negative ones pasted beside it.

    That keeps its label, so the calibration covers slides ten times the size of these.
    """
    scores = (_pasted if paste and pool.task.negative is not None else _plain)(ensembles, pool, chosen)
    outputs, counts, targets = zip(*scores, strict=True)
    return ScoredBags(
        {name: torch.cat([each[name] for each in outputs]).cpu().double() for name in ensembles},
        torch.cat(counts).cpu(),
        torch.cat(targets).cpu(),
    )


def _plain(ensembles: Ensembles, pool: TilePool, chosen: Tensor) -> Iterator[ScoredBags]:
    for run in pool.runs_of_like_size(chosen):
        batch = pool.whole(run)
        outputs = {
            name: mean_output([network(batch.tiles, batch.log_weights) for network in networks]).outputs
            for name, networks in ensembles.items()
        }
        yield ScoredBags(outputs, pool.tile_counts[run], batch.targets)


def _pasted(ensembles: Ensembles, pool: TilePool, chosen: Tensor) -> Iterator[ScoredBags]:
    def score_tiles(index: int) -> dict[Head, Tensor]:
        tiles = pool.whole(torch.tensor([index])).tiles
        return {network: network.score_in_pieces(tiles) for each in ensembles.values() for network in each}

    shuffled = chosen[torch.randperm(len(chosen))].tolist()
    negatives = [index for index in shuffled if pool.targets[index] == pool.task.negative]
    # Only the latest negative bags are held, so memory does not grow with the cohort.
    room = max(PASTED_NEGATIVES) + 1
    latest = deque(((index, score_tiles(index)) for index in negatives[-room:]), room)
    look_alike = None
    for index in shuffled:
        own = clean = score_tiles(index)
        if pool.targets[index] != pool.task.negative:
            look_alike = _lesion_tile(own)
        elif look_alike and torch.rand(()) < LOOK_ALIKE_SHARE:
            own = {network: torch.cat([own[network], look_alike[network]], dim=1) for network in own}
        others = [scored for other, scored in dict(reversed(latest)).items() if other != index]
        for count in (0, *(count for count in PASTED_NEGATIVES if count <= len(others))):
            parts = {network: [part[network] for part in (own, *others[:count])] for network in own}
            outputs = {
                name: mean_output([pool_whole(network, parts[network]) for network in networks]).outputs
                for name, networks in ensembles.items()
            }
            tile_count = sum(part.shape[1] for part in next(iter(parts.values())))
            yield ScoredBags(outputs, torch.tensor([tile_count]), pool.targets[index : index + 1])
        if pool.targets[index] == pool.task.negative:
            latest.append((index, clean))


def _lesion_tile(scored: dict[Head, Tensor]) -> dict[Head, Tensor]:
    """Return the tile of a positive bag that matters most, as each network scored it."""
    judge = max(scored, key=lambda network: network.tile_scale == "probability")
    best = tile_relevance(pool_whole(judge, [scored[judge]]))[0].argmax(keepdim=True)
    return {network: values[:, best] for network, values in scored.items()}


def fit_calibration(folds: Sequence[ScoredBags], task: Task, sample_count: int) -> Calibration:
    """The bags come from `sample_count` samples, which limits the calibration's confidence."""
    counts = torch.cat([fold.tile_counts for fold in folds])
    typical = round(statistics.geometric_mean(counts.tolist()))
    sizes = (counts / typical).log().double() * (task.negative is not None)
    lengths = [len(fold.targets) for fold in folds]
    targets = [fold.targets.double() if fold.targets.is_floating_point() else fold.targets for fold in folds]

    def loss(activated: Tensor) -> Tensor:
        # Fold by fold, because only one network's risks can be compared.
        parts = zip(activated.split(lengths), targets, strict=True)
        total = sum(len(own) * task.calibration_loss(part, own, sample_count) for part, own in parts)
        return torch.as_tensor(total) / len(counts)

    fitted = {
        name: _fit_head(torch.cat([fold.outputs[name] for fold in folds]), sizes, task, loss, sample_count)
        for name in folds[0].outputs
    }
    activated = torch.stack([each for _, each in fitted.values()], dim=-1)
    # The penalty keeps the shares even unless the bags clearly favour a head.
    shares = minimise(
        lambda merits: loss(activated @ merits.softmax(0)) + merits.square().sum() / sample_count,
        activated.new_zeros(len(fitted)),
    ).softmax(0)
    heads = {
        name: head.model_copy(update={"weight": share})
        for (name, (head, _)), share in zip(fitted.items(), shares.tolist(), strict=True)
    }
    return Calibration(
        heads=heads, typical_tiles=typical, fewest_tiles=int(counts.min()), most_tiles=int(counts.max())
    )


def _fit_head(
    outputs: Tensor, sizes: Tensor, task: Task, loss: Callable[[Tensor], Tensor], sample_count: int
) -> tuple[HeadCalibration, Tensor]:
    """Fit a scale and offsets to one head's outputs, with a weak pull towards ignoring the size."""
    centre = outputs.mean(0)
    spread = (outputs - centre).square().mean().sqrt().clamp(min=1e-3)
    standardised = outputs / spread

    def calibrated(rows: Tensor) -> Tensor:
        at_size = rows[0] + sizes[:, None] * rows[1]  # each bag's log scale, then its offsets
        return task.activate(at_size[:, :1].exp() * standardised + at_size[:, 1:])

    def penalised(rows: Tensor) -> Tensor:
        penalty = rows[0, 0].square() / 4 + rows[1, 0].square() * 4 + rows[1, 1:].square().sum() / 4
        return loss(calibrated(rows)) + penalty / sample_count

    start = outputs.new_zeros(2, 1 + outputs.shape[1])
    start[0, 1:] = -centre / spread
    best = minimise(penalised, start)
    best[0, 1:] += task.free_offset(calibrated(best))
    base, per_size = best.tolist()
    head = HeadCalibration(
        weight=1,
        log_scale=base[0] - spread.log().item(),
        log_scale_per_size=per_size[0],
        offsets=base[1:],
        offsets_per_size=per_size[1:],
    )
    return head, calibrated(best)
