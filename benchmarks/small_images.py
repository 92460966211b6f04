"""TargetedMIL on small images (N, channels, side, side) with values from 0 to 1, as in its paper."""

from torch import nn

from milscope_models.heads.targetedmil import InstanceScorer, TargetedAutoencoder

HIDDEN_WIDTH, LATENT_WIDTH = 128, 32


def image_encoder(channels: int, side_px: int) -> nn.Module:
    """The side must be a multiple of 4."""
    return nn.Sequential(
        nn.Conv2d(channels, 16, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * (side_px // 4) ** 2, HIDDEN_WIDTH),
        nn.ReLU(),
    )


def image_autoencoder(channels: int, side_px: int, target_count: int = 1) -> TargetedAutoencoder:
    decoder = nn.Sequential(
        nn.Linear(LATENT_WIDTH, 32 * (side_px // 4) ** 2),
        nn.ReLU(),
        nn.Unflatten(1, (32, side_px // 4, side_px // 4)),
        nn.ConvTranspose2d(32, 16, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.ConvTranspose2d(16, channels, 4, stride=2, padding=1),
        nn.Sigmoid(),
    )
    scorer = InstanceScorer(image_encoder(channels, side_px), HIDDEN_WIDTH, LATENT_WIDTH, target_count)
    return TargetedAutoencoder(scorer, decoder)
