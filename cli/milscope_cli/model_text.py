"""Models' cards as text for a terminal."""

from rich.console import Console
from rich.table import Table

from milscope.errors import MilscopeError
from milscope.schemas.model_card import ModelCard, Reference
from milscope.storage.model_store import ModelStore
from milscope_cli.messages import with_flags


def print_models(store: ModelStore, default_name: str) -> None:
    table = Table(box=None, pad_edge=False)
    table.add_column("Name", no_wrap=True)
    for title in ("Predicts", "Heads", "Tile", "Encoder"):
        table.add_column(title, overflow="fold")
    for name in store.names():
        try:
            card = store.card(name)
        except MilscopeError as error:
            table.add_row(name, with_flags(error.message))
            continue
        table.add_row(
            f"{name} *" if name == default_name else name,
            describe_target(card),
            ", ".join(_heads(card)),
            f"{card.features.tile_um:g} µm" if card.features.tile_um else "not known",
            card.features.encoder.name,
        )
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # one line a model, for scripts
    console.print(table)


def describe(card: ModelCard) -> str:
    features, calibration, training = card.features, card.calibration, card.training_data
    classes = [f"{name} (negative)" if name == card.negative_class else name for name in card.classes]
    facts = {
        "Predicts": ", ".join(classes) or describe_target(card),
        **({"Threshold": card.operating_point.describe()} if card.operating_point else {}),
        "Trained per": card.per,
        "Tiles": features.describe_tiles(),
        "Encoder": f"{features.encoder.name}, {features.encoder.pooling} pooling",
        **_heads(card),
        "Data": training.description if training else "not known",
        "Calibration": (
            f"on slides of {calibration.fewest_tiles:,} to {calibration.most_tiles:,} tiles"
            if calibration
            else "none"
        ),
        **({"Lesions": card.cannot_rule_out} if card.negative_class else {}),
        "No call": _describe_refusals(card.reference),
        "Weights": f"SHA-256 {card.weights_sha256}",
    }
    paragraphs = [
        f"{card.name}\n{card.description}".strip(),
        "\n".join(f"{title:<13}{fact}" for title, fact in facts.items()),
        "\n".join(f"{value:.3f}  {name}" for name, value in card.metrics.items()),
        "\n".join(f"- {limitation}" for limitation in card.limitations),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _describe_refusals(reference: Reference | None) -> str:
    if reference is None:
        return "never: the tissue is not checked"
    rate = reference.refusal_rate
    kinds = "tissue or stain" if reference.eosin else "tissue"
    return f"on another {kinds}" + (
        f", and so on up to {rate:.0%} of sound slides of its own kind" if rate else ""
    )


def describe_target(card: ModelCard) -> str:
    """The model's classes, or the column that it predicts and its task."""
    return ", ".join(card.classes) or f"{card.target} ({card.task})"


def _heads(card: ModelCard) -> dict[str, str]:
    return {
        spec.title: ", ".join(
            f"{name.replace('_', ' ')} {value}" for name, value in (spec.model_extra or {}).items()
        )
        or "no settings"
        for spec in card.heads.values()
    }
