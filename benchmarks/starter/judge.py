"""Teaches the starter to tell a lymph node from another organ. The tiles' kinds are model-labelled."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmarks.starter.atlas import AtlasSlide
from benchmarks.starter.patches import Pixels
from milscope_models.compact.augmentation import Augmentation
from milscope_models.compact.network import CompactNetwork
from milscope_models.compact.student import Student, image_batches
from milscope_models.novelty import OrganJudge
from milscope_models.standardiser import Standardiser

TILES_A_SLIDE, VIEWS = 400, 4
WIDTH, STEPS, BATCH_TILES = 64, 3000, 256
# This leaves the laboratory hard to tell, so that a classifier must go by the tissue.
DISGUISE = Augmentation(shift=0.05, glass=0)
PALE_GREEN = 200  # such a tile is fat or glass, and says nothing about its organ
SURELY_LYMPHOID, SURELY_TUMOUR = 0.7, 0.9
PATCH = -1  # in place of the index of an atlas slide


@torch.no_grad()
def features_of(network: CompactNetwork, pixels: Pixels, disguised: bool = False) -> Tensor:
    student, batches = (
        Student(network, 2, 0).eval(),
        image_batches(torch.from_numpy(pixels), torch.device("cpu")),
    )
    return torch.cat([student.features(DISGUISE(each) if disguised else each) for each in batches])


@dataclass(frozen=True)
class Examples:
    """PatchCamelyon's patches, and then tiles of the atlas's slides."""

    views: Tensor  # (views, tiles, features): as they are, and then disguised
    sources: NDArray[np.intp]  # each tile's slide, or PATCH
    is_malignant: NDArray[np.bool_]  # the patch's label, or the slide's
    green: NDArray[np.float64]

    @classmethod
    def of(
        cls, network: CompactNetwork, patches: Pixels, is_tumour: NDArray[np.bool_], slides: list[AtlasSlide]
    ) -> Self:
        torch.manual_seed(0)
        samples = [slide.sample_tiles(TILES_A_SLIDE) for slide in slides]
        pixels, sources = (
            np.concatenate([patches, *samples]),
            np.repeat(range(len(slides)), [*map(len, samples)]),
        )
        return cls(
            torch.stack([features_of(network, pixels, disguised=view > 0) for view in range(VIEWS)]),
            np.r_[[PATCH] * len(patches), sources],
            np.r_[is_tumour, np.array([slide.is_malignant for slide in slides])[sources]],
            pixels[..., 1].mean((1, 2)),
        )

    def judge(self, slides: list[int]) -> OrganJudge:
        """Return a judge that has learned from the patches and from these slides."""
        torch.manual_seed(0)
        chosen = np.isin(self.sources, [PATCH, *slides])
        standardise = Standardiser(self.views.shape[2]).fit(self.views[:, chosen].flatten(0, 1))
        views = standardise(self.views[:, chosen])
        kinds = _kinds(views, self.sources[chosen] == PATCH, self.is_malignant[chosen], self.green[chosen])
        judge = OrganJudge(views.shape[2], WIDTH)
        optimiser = torch.optim.AdamW(judge.parameters(), weight_decay=0.3)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=STEPS)
        for step, batch in enumerate(torch.randint(len(kinds), (STEPS, BATCH_TILES))):
            optimiser.zero_grad()
            cross_entropy(judge(views[step % VIEWS, batch]), kinds[batch]).backward()
            optimiser.step()
            schedule.step()
        with torch.no_grad():  # it is given features as they are embedded
            judge[0].weight /= standardise.deviation
            judge[0].bias -= judge[0].weight @ standardise.mean
        return judge


def _kinds(
    views: Tensor, is_patch: NDArray[np.bool_], is_malignant: NDArray[np.bool_], green: NDArray[np.float64]
) -> Tensor:
    """Lymphoid tissue speaks for a node, in the atlas too, or the judge would learn the laboratory.

    The atlas's other tissue speaks against one, unless it is fat or tumour.
    """
    plain, disguised = views[:2].numpy()

    def chance_of(labels: NDArray[np.bool_], among: NDArray[np.bool_] | slice) -> NDArray[np.float64]:
        regression = LogisticRegression(C=0.01, max_iter=300).fit(disguised[among], labels[among])
        return regression.predict_proba(plain)[:, 1]

    # A node's normal patches fall into two clusters: lymphoid tissue, and the paler fat and stroma.
    is_normal = is_patch & ~is_malignant
    in_first = KMeans(2, n_init=3, random_state=0).fit(plain[is_normal]).predict(plain) == 0
    is_lymphoid = min(is_normal & in_first, is_normal & ~in_first, key=lambda cluster: green[cluster].mean())
    is_lymphoid |= ~is_patch & (chance_of(is_lymphoid, slice(None)) > SURELY_LYMPHOID)
    is_tumour = is_malignant & (chance_of(is_malignant, is_patch) > SURELY_TUMOUR)
    is_other = ~is_patch & ~is_tumour & (green < PALE_GREEN)
    return torch.from_numpy(
        np.select([is_lymphoid, is_other], [OrganJudge.OWN, OrganJudge.OTHER], OrganJudge.NEITHER)
    )
