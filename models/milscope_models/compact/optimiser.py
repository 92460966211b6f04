"""Muon for the compact network's filters (Jordan et al., 2024), and AdamW for every other weight.

torch's own Muon takes no filters, and computes in bfloat16, which many processors only emulate.
"""

import torch
from torch import Tensor, nn

from milscope_models.compact.network import Convolution

MOMENTUM = 0.9
RISING_SHARE = 0.05
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Optimiser:
    """The learning rate rises at first, then falls evenly to 0."""

    def __init__(
        self, module: nn.Module, pretrained: nn.Module | None, learning_rate: float, weight_decay: float
    ) -> None:
        """The weights of `pretrained`, a part of `module`, learn a fiftieth as fast."""
        self._learning_rate, self._weight_decay = learning_rate, weight_decay
        self._parameters: list[Tensor] = list(module.parameters())
        filters = [each.convolve.weight for each in module.modules() if isinstance(each, Convolution)]
        self._momenta = {weight: torch.zeros_like(weight) for weight in filters}
        slow = set(pretrained.parameters() if pretrained else ())
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for weight in self._parameters:
            if weight not in self._momenta:
                key = 0.02 if weight in slow else 1, weight_decay if weight.ndim > 1 else 0
                groups.setdefault(key, []).append(weight)
        self._adam = torch.optim.AdamW(
            [
                {"params": weights, "pace": pace, "weight_decay": decay}
                for (pace, decay), weights in groups.items()
            ],
            betas=(MOMENTUM, 0.99),
        )

    def descend(self, loss: Tensor, progress: float) -> None:
        for weight in self._parameters:
            weight.grad = None
        loss.backward()
        nn.utils.clip_grad_norm_(self._parameters, 1)
        rate = self._learning_rate * min(progress / RISING_SHARE, (1 - progress) / (1 - RISING_SHARE))
        for group in self._adam.param_groups:
            group["lr"] = rate * group["pace"]
        self._adam.step()
        with torch.no_grad():
            for weight, momentum in self._momenta.items():
                assert weight.grad is not None
                ahead = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
                # This factor makes a step as large as AdamW's, so that both take one learning rate.
                size = 0.2 * max(ahead.shape) ** 0.5
                weight.mul_(1 - rate * self._weight_decay)
                weight.sub_(_orthogonalised(ahead).view(weight.shape), alpha=rate * size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1, so that a step moves as far in rare directions as in common ones."""
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
