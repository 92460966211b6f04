"""TransMIL: a transformer over the tiles (Shao et al., NeurIPS 2021).

Shapes: B bags, N tiles, T tokens (the class token, then the tiles), H hidden units, A attention heads.
"""

import math

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from milscope.schemas.training import TrainingOptions
from milscope_models.heads.head import Head, HeadOutput, HeadSettings, hidden_layer
from milscope_models.tasks.task import Task

ATTENTION_HEADS = 8
LANDMARKS = 256
RESIDUAL_TOKENS = 33


class TransMilSettings(HeadSettings):
    # The length of the convolution that goes round the attention. Models from 0.2.0 have none.
    residual_tokens: int = Field(0, ge=0, le=255)


class _Layer(nn.Module):
    """tokens + W (attention(Q, K, V) + convolution(V)). Its time and memory grow in proportion to T."""

    def __init__(self, width: int, residual_tokens: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.projections = nn.Linear(width, 3 * width, bias=False)
        self.output = nn.Sequential(nn.Linear(width, width), nn.Dropout(0))
        heads, kernel = ATTENTION_HEADS, (residual_tokens, 1)
        self.residual = (
            nn.Conv2d(heads, heads, kernel, padding="same", groups=heads, bias=False)
            if residual_tokens
            else None
        )

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the new tokens (B, T, H), and the class token's attention scores (B, A, T)."""
        projected = self.projections(self.norm(tokens)).unflatten(-1, (3, ATTENTION_HEADS, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        scores = (queries[:, :, :1] @ keys.mT)[:, :, 0] / keys.shape[-1] ** 0.5
        attended = nystrom_attention(queries, keys, values)
        if self.residual is not None:
            attended = attended + self.residual(values)
        return tokens + self.output(attended.transpose(1, 2).flatten(2)), scores


def nystrom_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Approximate softmax(Q K^T) V through landmarks, the means of runs of tokens (Xiong et al. 2021)."""
    attend = functional.scaled_dot_product_attention
    if queries.shape[2] <= LANDMARKS:
        return attend(queries, keys, values)
    few_queries, few_keys = (
        functional.adaptive_avg_pool2d(x, (LANDMARKS, x.shape[-1])) for x in (queries, keys)
    )
    between = (few_queries @ few_keys.mT / keys.shape[-1] ** 0.5).softmax(-1)
    return attend(queries, few_keys, _pseudo_inverse(between) @ attend(few_queries, keys, values))


def _pseudo_inverse(matrix: Tensor) -> Tensor:
    """Six steps of the iteration in Xiong et al. The exact inverse would magnify rounding errors."""
    identity = torch.eye(matrix.shape[-1], device=matrix.device)
    inverse = matrix.mT / matrix.sum(-2).amax(-1)[..., None, None]
    for _ in range(6):
        product = matrix @ inverse
        inverse = (
            inverse @ (13 * identity - product @ (15 * identity - product @ (7 * identity - product))) / 4
        )
    return inverse


class TransMil(Head):
    """Two attention layers. Convolutions between them, over the tiles laid in a square, encode position."""

    title = "TransMIL"
    settings_type = TransMilSettings

    def __init__(self, settings: TransMilSettings, feature_width: int, task: Task) -> None:
        super().__init__(settings, feature_width, task)
        width = settings.hidden_width
        self.reduce = hidden_layer(feature_width, width)
        self.class_token = nn.Parameter(torch.randn(1, 1, width))
        self.first, self.second = (_Layer(width, settings.residual_tokens) for _ in range(2))
        self.position = nn.ModuleList(
            nn.Conv2d(width, width, side, padding="same", groups=width) for side in (3, 5, 7)
        )
        self.classifier = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, task.output_count))

    @classmethod
    def settings_for(cls, options: TrainingOptions, feature_width: int) -> TransMilSettings:
        return TransMilSettings(residual_tokens=RESIDUAL_TOKENS)

    def score_tiles(self, tiles: Tensor) -> Tensor:
        hidden: Tensor = self.reduce(tiles)
        return hidden

    def pool(self, scored: Tensor, log_weights: Tensor) -> HeadOutput:
        is_tile = log_weights.isfinite()
        if self.training and is_tile.all():
            return HeadOutput(self._transform(scored)[0])
        outputs, attention = [], torch.zeros_like(log_weights)
        for bag, hidden in enumerate(scored):
            # Without repeats, so that more copies of the same tissue give the same answer.
            distinct, position = _without_repeats(hidden[is_tile[bag]])
            output, scores = self._transform(distinct[None])
            outputs.append(output)
            attention[bag, is_tile[bag]] = scores[0, :, position].softmax(-1).mean(0).detach()
        return HeadOutput(torch.cat(outputs), attention[:, None])

    def _transform(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs (B, C), and the scores (B, A, N) of the class token's last attention."""
        bags, count, _ = hidden.shape
        side = math.isqrt(count - 1) + 1
        square = hidden[:, torch.arange(side**2) % count]
        tokens, _ = self.first(torch.cat([self.class_token.expand(bags, -1, -1), square], dim=1))
        grid = tokens[:, 1:].mT.unflatten(2, (side, side))
        grid = grid + sum(convolve(grid) for convolve in self.position)
        tokens, scores = self.second(torch.cat([tokens[:, :1], grid.flatten(2).mT], dim=1))
        return self.classifier(tokens[:, 0]), scores[..., 1 : count + 1]


def _without_repeats(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the first of each set of equal rows, in their order, and each row's position among those."""
    _, kind = rows.detach().round(decimals=3).unique(dim=0, return_inverse=True)
    order = torch.arange(len(rows), device=rows.device)
    first_of_kind = torch.full_like(order, len(rows)).scatter_reduce(0, kind, order, "amin")
    firsts, position = first_of_kind[kind].unique(return_inverse=True)
    return rows[firsts], position
