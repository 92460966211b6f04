"""Encoders with a short name, as their makers say to build and feed them."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from milscope.schemas.features import GIGAPATH_CROP, EncoderSpec
from milscope.schemas.pooling import Pooling

DEFAULT_ENCODER = "lunit-dino"

Rgb = tuple[float, float, float]


@dataclass(frozen=True)
class KnownEncoder:
    repository: str
    licence: str
    is_gated: bool = False
    arguments: dict[str, Any] = field(default_factory=dict)
    pooling: Pooling = "final"
    mean: Rgb = (0.485, 0.456, 0.406)
    std: Rgb = (0.229, 0.224, 0.225)
    resize_filter: Literal["bilinear", "bicubic"] = "bilinear"
    makers_crop: float | None = None  # other tools apply it; milscope's own features show the whole tile
    token_width: int | None = None  # where other tools give either the class token or twice as many features
    has_namesakes: bool = False  # whether other tools use its name for other weights too

    @property
    def allows_commercial_use(self) -> bool:
        return self.licence in ("Apache-2.0", "BSD-3-Clause", "MIT")


_SWIGLU = {"mlp_layer": "SwiGLUPacked", "act_layer": "silu"}
_HALVES = (0.5, 0.5, 0.5)


def _virchow(repository: str, licence: str) -> KnownEncoder:
    return KnownEncoder(
        repository,
        licence,
        is_gated=True,
        arguments=_SWIGLU,
        pooling="class_and_mean",
        resize_filter="bicubic",
        token_width=1280,
    )


def _kaiko(architecture: str) -> KnownEncoder:
    repository = f"1aurent/{architecture}.kaiko_ai_towards_large_pathology_fms"
    return KnownEncoder(repository, "Kaiko's non-commercial licence", mean=_HALVES, std=_HALVES)


def _h_optimus(repository: str, licence: str) -> KnownEncoder:
    return KnownEncoder(
        repository,
        licence,
        is_gated=True,
        arguments={"init_values": 1e-5},
        mean=(0.707223, 0.578729, 0.703617),
        std=(0.211883, 0.230117, 0.177517),
    )


KNOWN_ENCODERS = {
    "resnet18": KnownEncoder("timm/resnet18.tv_in1k", "BSD-3-Clause"),
    "lunit-dino": KnownEncoder(
        "1aurent/vit_small_patch16_224.lunit_dino",
        "Lunit's non-commercial licence",
        mean=(0.70322989, 0.53606487, 0.66096631),
        std=(0.21716536, 0.26081574, 0.20723464),
    ),
    "phikon": KnownEncoder("1aurent/vit_base_patch16_224.owkin_pancancer", "Owkin's non-commercial licence"),
    "phikon-v2": KnownEncoder("owkin/phikon-v2", "Owkin's non-commercial licence"),
    "midnight": KnownEncoder(
        "kaiko-ai/midnight", "MIT", pooling="class_and_mean", mean=_HALVES, std=_HALVES, token_width=1536
    ),
    "kaiko-vits16": _kaiko("vit_small_patch16_224"),
    "kaiko-vits8": _kaiko("vit_small_patch8_224"),
    "kaiko-vitb16": _kaiko("vit_base_patch16_224"),
    "kaiko-vitb8": _kaiko("vit_base_patch8_224"),
    "kaiko-vitl14": _kaiko("vit_large_patch14_reg4_dinov2"),
    "ctranspath": KnownEncoder(
        "1aurent/swin_tiny_patch4_window7_224.CTransPath",
        "GPL-3.0 with a limit to academic work",
        arguments={"embed_layer": "ConvolutionalStem"},
        has_namesakes=True,  # TRIDENT loads the CHIEF authors' weights under this name
    ),
    "uni": KnownEncoder("MahmoodLab/UNI", "CC-BY-NC-ND-4.0", is_gated=True, arguments={"init_values": 1e-5}),
    "uni2-h": KnownEncoder(
        "MahmoodLab/UNI2-h",
        "CC-BY-NC-ND-4.0",
        is_gated=True,
        arguments={
            "img_size": 224,
            "patch_size": 14,
            "embed_dim": 1536,
            "depth": 24,
            "num_heads": 24,
            "mlp_ratio": 5.33334,
            "init_values": 1e-5,
            "no_embed_class": True,
            "reg_tokens": 8,
            **_SWIGLU,
        },
    ),
    "virchow": _virchow("paige-ai/Virchow", "Apache-2.0"),
    "virchow2": _virchow("paige-ai/Virchow2", "CC-BY-NC-ND-4.0"),
    "h-optimus-0": _h_optimus("bioptimus/H-optimus-0", "Apache-2.0"),
    "h-optimus-1": _h_optimus("bioptimus/H-optimus-1", "CC-BY-NC-ND-4.0"),
    "h0-mini": replace(
        _h_optimus("bioptimus/H0-mini", "CC-BY-NC-ND-4.0"),
        arguments=_SWIGLU,
        resize_filter="bicubic",
        token_width=768,
    ),
    "gigapath": KnownEncoder(
        "prov-gigapath/prov-gigapath",
        "Apache-2.0 with a limit to research",
        is_gated=True,
        resize_filter="bicubic",
        makers_crop=GIGAPATH_CROP,
    ),
}


# Other tools' names, without hyphens and underscores, and what milscope calls the same encoder.
_OTHER_NAMES: dict[str, tuple[str, Pooling | None]] = {
    "univ1": ("uni", None),
    "mahmooduni": ("uni", None),
    "uni2": ("uni2-h", None),
    "univ2": ("uni2-h", None),
    "mahmooduni2": ("uni2-h", None),
    "provgigapath": ("gigapath", None),
    "virchowfull": ("virchow", "class_and_mean"),
    "virchowv2": ("virchow2", None),
    "virchow2cls": ("virchow2", "final"),
    "midnight12k": ("midnight", None),
    "conch": ("conch_v1", None),
    "mahmoodconch": ("conch_v1", None),
    "conch15": ("conch_v15", None),
    "conchv15": ("conch_v15", None),
    "mahmoodconch15": ("conch_v15", None),
    "xiyuewangctranspath": ("ctranspath", None),
    **{name.replace("-", ""): (name, None) for name in KNOWN_ENCODERS},
}


def usual_name(name: str) -> tuple[str, Pooling | None]:
    """What milscope calls an encoder that another tool named, and the pooling if that name implies one."""
    return _OTHER_NAMES.get(name.strip().lower().replace("-", "").replace("_", ""), (name, None))


def find_known(name: str) -> KnownEncoder | None:
    """The encoder with this short name, other tool's name or hub repository, in any letter case."""
    name, pooling = usual_name(name)
    for short_name, encoder in KNOWN_ENCODERS.items():
        if name.lower() in (short_name, encoder.repository.lower()):
            return replace(encoder, pooling=pooling or encoder.pooling)
    return None


def find_in_features(name: str) -> KnownEncoder | None:
    """The encoder behind another tool's features, if this name leaves no doubt about its weights."""
    known = find_known(name)
    return None if known and known.has_namesakes and "/" not in name else known


def licence_limit(encoder: EncoderSpec, typed_name: str | None) -> str | None:
    """A sentence for the card of a model whose encoder is not free for commercial use.

    An encoder in a folder is known by the SHORT_NAME=FOLDER that the user typed. A feature file keeps only
    the folder, so failing that it is known by a normalisation or a shape that no other encoder has.
    """
    typed = find_known((typed_name or "").partition("=")[0])
    known = find_known(encoder.name) or typed or _only_one_built_like(encoder)
    if known is None or known.allows_commercial_use:
        return None
    return f"The encoder {known.repository} is under {known.licence}, which rules out commercial use."


def _only_one_built_like(encoder: EncoderSpec) -> KnownEncoder | None:
    build = encoder.mean, encoder.std, encoder.arguments
    alike = [known for known in KNOWN_ENCODERS.values() if (known.mean, known.std, known.arguments) == build]
    return alike[0] if len(alike) == 1 else None
