"""From a slide's path to its features."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from milscope.annotations.outline import Outline
from milscope.cohorts.patch_folders import PatchFolder
from milscope.progress import LOADING_STAGE, ReportProgress, Stopwatch, ignore_progress
from milscope.schemas.features import FeatureSpec
from milscope.schemas.result import OutlineCoverage
from milscope.settings import Settings
from milscope.slides.digest import SlideDigest
from milscope.slides.opening import open_slide
from milscope.storage.data_folder import DataFolder
from milscope.storage.scratch import holding_features
from milscope.stored_features.folder import SlideFolder
from milscope.tissue.tiling import plan_every_tile
from milscope_models.devices import choose_device
from milscope_models.encoders.loading import load_encoder, verified_files
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.features.embedding.tiled_slide import TiledSlide
from milscope_pipelines.features.engines.cores import CoreShare
from milscope_pipelines.features.engines.cuda import CudaEngine
from milscope_pipelines.features.engines.engine import Engine
from milscope_pipelines.features.store.tile_plans import tissue_plan
from milscope_pipelines.features.store.version_1 import tiles_of_old_stores


class Embedder:
    """Keeps the last encoder loaded, and no other: a large one fills a GPU."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._folder = settings, DataFolder(settings.data_dir)
        self._device = choose_device(settings.device)
        self.cores = CoreShare(self._folder.root, settings.threads)
        self._loaded_spec: FeatureSpec | None = None
        self._engines: dict[bool, Engine] = {}

    def embed(
        self,
        path: Path,
        spec: FeatureSpec,
        *,
        mpp: float | None = None,
        outline: Outline | None = None,
        content_sha256: str | None = None,
        report: ReportProgress = ignore_progress,
    ) -> Bag:
        """The exact features of every tissue tile, or of every patch. Stored ones are not computed again."""
        report(LOADING_STAGE, 0, 1)
        if patches := PatchFolder.at(path):
            from milscope_pipelines.features.embedding.patches import PatchEmbedder  # it imports h5py

            embedder = PatchEmbedder(
                _with_weights_hash(spec), self.engine(spec), self.cores, self._folder, str(self._device)
            )
            return embedder.embed(patches, content_sha256, report)
        spec.slide_tile_um()  # it may refuse, and the encoder takes long to load
        engine = self.engine(spec)
        with self.tiled(path, spec, mpp, outline, content_sha256, report) as tiled:
            return tiled.embed_exactly(tiled.store(engine), engine)

    def engine(self, spec: FeatureSpec, screening: bool = False) -> Engine:
        spec = _with_weights_hash(spec)
        if spec != self._loaded_spec:
            self._loaded_spec, self._engines = spec, {}
        is_int8 = screening and self._device.type == "cpu"
        if is_int8 not in self._engines:
            self._engines[is_int8] = self._load(spec, is_int8)
        return self._engines[is_int8]

    @contextmanager
    def tiled(
        self,
        path: Path,
        spec: FeatureSpec,
        mpp: float | None,
        outline: Outline | None,
        content_sha256: str | None,
        report: ReportProgress,
        detect_tissue: bool = True,
        quality_checks: bool = True,
    ) -> Iterator[TiledSlide]:
        """Open a slide and choose its tiles. Nothing is stored for it in any other way.

        Raises `conflict` if it has not the digest `content_sha256`, or changes before the block ends.
        """
        stopwatch = Stopwatch()
        report("opening", 0, 1)
        digest = self._digest(path, content_sha256)
        with (
            holding_features(self._folder, [digest]),
            digest.unchanged(),
            open_slide(path, mpp) as slide,
        ):
            digest.check_unchanged(path)  # the path may have come to lead elsewhere
            stopwatch.lap("opening")
            folder = SlideFolder(
                self._folder.features(digest),
                slide.decoding_revision,
                digest.check_unchanged,
                self._settings.project,
            )
            if detect_tissue:
                tissue = plan = tissue_plan(folder, slide, spec, report)
            else:
                tissue = plan = plan_every_tile(slide, spec.slide_tile_um(), spec.tile_px)
            if not quality_checks:
                tissue = plan = tissue.with_inked_tiles()
            coverage = None
            if outline:
                plan = tissue.within(outline, slide.info.bounds)
                coverage = OutlineCoverage(tissue_share=len(plan.tiles) / len(tissue.tiles))
            stopwatch.lap("tissue")
            yield TiledSlide(
                slide=slide,
                plan=plan,
                detect_tissue=detect_tissue,
                quality_checks=quality_checks,
                old_tile_lists=tiles_of_old_stores(folder, slide, spec, outline),
                outline=coverage,
                spec=_with_weights_hash(spec),
                content_sha256=str(digest),
                folder=folder,
                device=self._device,
                cores=self.cores,
                stopwatch=stopwatch,
                report=report,
            )

    def _digest(self, path: Path, expected: str | None) -> SlideDigest:
        """Hash the slide, unless it is an upload, which lies in a folder named for its digest."""
        if expected and path.is_relative_to(self._folder.pixels(expected)):
            return SlideDigest.trusted(expected, path)
        return SlideDigest.confirmed(path, expected)

    def _load(self, spec: FeatureSpec, is_int8: bool) -> Engine:
        if self._device.type == "cuda":
            return CudaEngine(load_encoder(spec.encoder, spec.tile_px), self._device)
        from milscope_pipelines.features.engines.cpu import CpuEngine  # a GPU needs no OpenVINO

        return CpuEngine(
            spec, "int8" if is_int8 else "fp32", self._folder.compiled_encoders, self.cores.allowed
        )


def _with_weights_hash(spec: FeatureSpec) -> FeatureSpec:
    """Add the digest that keys stored features. The card of a model trained on feature files lacks it."""
    if spec.encoder.weights_sha256:
        return spec
    spec.check_computable()
    encoder = spec.encoder.model_copy(
        update={"weights_sha256": verified_files(spec.encoder).weights_sha256()}
    )
    return spec.model_copy(update={"encoder": encoder})
