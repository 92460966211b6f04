"""Chooses the tiles of each large bag that training keeps in view before any network has learned."""

import torch
from torch import Tensor

from milscope.progress import ReportProgress
from milscope_models.training.tile_pool import KEPT_TILES, TilePool, best_tiles
from milscope_models.training.tissue_memory import cluster_centres

USUAL_TISSUES = 32


@torch.no_grad()
def seed_tiles(pool: TilePool, report: ReportProgress) -> Tensor:
    """Return (bags, KEPT_TILES, features): tiles that might be a lesion, by two signs that need no training.

    Half lie furthest from every usual kind of tissue. Half lie furthest in the direction in which the bags'
    means move with the target.
    """
    usual = cluster_centres(pool.even_sample().cpu(), USUAL_TISSUES).to(pool.device)
    ranks = pool.task.ranks(pool.targets)
    direction = (ranks - ranks.mean()) @ pool.means
    bag_count, width = pool.means.shape
    kept = pool.means.new_zeros(bag_count, KEPT_TILES, width)
    done = 0
    for chosen in pool.runs_of_like_size(torch.arange(bag_count, device=pool.device)):
        report("choosing tiles", done, bag_count)
        batch = pool.whole(chosen)
        signs = torch.cdist(batch.tiles, usual).amin(2), batch.tiles @ direction
        by_sign = [best_tiles(batch, scores, KEPT_TILES // 2) for scores in signs]
        # The best of both signs come last, where the networks' own choices will not replace them.
        kept[chosen] = torch.stack(by_sign, dim=2).flatten(1, 2).flip(1)
        done += len(chosen)
    return kept
