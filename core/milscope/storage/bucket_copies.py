"""The local copy of a slide in a bucket. Decoders need files, so a worker copies the slide first."""

import hashlib
import shutil
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING

from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import ReportProgress
from milscope.settings import Settings
from milscope.slides.archive import is_zip, unpack_slide
from milscope.slides.content import slide_files
from milscope.slides.damage import corrupt_slide
from milscope.storage import buckets
from milscope.storage.atomic import publish
from milscope.storage.data_folder import DataFolder
from milscope.storage.free_space import require_room
from milscope.storage.locks import locked
from milscope.storage.scratch import scratch_folder

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

_REPORT_SECONDS = 0.25


def refresh_copy(settings: Settings, address: str, report: ReportProgress) -> None:
    """Make the copy equal to what the bucket holds now. If `report` raises, the copying stops."""
    copying = _Copying(settings, buckets.listed_address(settings, address))
    # In a thread, so that `report` is called even while the bucket does not answer.
    executor = ThreadPoolExecutor(1)
    try:
        done = executor.submit(copying.run)
        while not wait([done], _REPORT_SECONDS).done:
            report("copying MB from S3", copying.done_bytes // 10**6, -(-copying.total_bytes // 10**6))
        done.result()
    finally:
        copying.is_abandoned = True
        executor.shutdown(wait=False)


def make_missing_copies(settings: Settings, paths: Iterable[str], report: ReportProgress) -> None:
    """Copy a study's slides that have no copy yet. The study itself reports one that has left its bucket."""
    for path in paths:
        if buckets.is_address(path) and not buckets.has_copy(settings, path):
            try:
                refresh_copy(settings, path, report)
            except MilscopeError as error:
                if error.code != ErrorCode.NOT_FOUND:
                    raise MilscopeError(error.code, f"{path}: {error.message}") from error


class _Copying:
    def __init__(self, settings: Settings, address: str) -> None:
        self.done_bytes = self.total_bytes = 0
        self.is_abandoned = False
        self._settings, self._address = settings, address
        self._counting = threading.Lock()

    def run(self) -> None:
        home = buckets.copy_folder(self._settings.data_dir, self._address)
        home.parent.mkdir(mode=0o700, exist_ok=True)
        home.mkdir(exist_ok=True)
        with locked(home / "lock"), buckets.connected(self._settings, self._address) as client:
            objects = buckets.slide_objects(client, self._settings, self._address)
            version = hashlib.sha256(repr(objects).encode()).hexdigest()
            if (home / "copy" / version).exists() and buckets.has_copy(self._settings, self._address):
                return
            self.total_bytes = sum(each.size_bytes for each in objects)
            require_room(self._settings, self.total_bytes)
            with scratch_folder(DataFolder(self._settings.data_dir)) as staged:
                self._download(client, objects, staged / "files")
                if buckets.slide_objects(client, self._settings, self._address) != objects:
                    raise buckets.changed_while_copied()
                _unpack_and_check(staged / "files" / buckets.copy_path(self._settings, self._address).name)
                (staged / version).touch()
                shutil.rmtree(home / "copy", ignore_errors=True)
                publish(staged, home / "copy")

    def _download(self, client: "S3Client", objects: list[buckets.BucketObject], folder: Path) -> None:
        from boto3.s3.transfer import ProgressCallbackInvoker, TransferConfig
        from s3transfer.manager import TransferManager

        bucket, _ = buckets.split_address(self._address)
        counter = ProgressCallbackInvoker(self._count)
        try:
            with TransferManager(
                client, TransferConfig(max_concurrency=buckets.PARALLEL_REQUESTS)
            ) as manager:
                transfers = []
                for each in objects:
                    self._count(0)
                    (folder / each.name).parent.mkdir(parents=True, exist_ok=True)
                    transfers.append(
                        manager.download(bucket, each.key, str(folder / each.name), None, [counter])
                    )
                for transfer in transfers:
                    transfer.result()
        except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            raise corrupt_slide("a file and a folder in it have the same name") from error

    def _count(self, size_bytes: int) -> None:
        with self._counting:
            self.done_bytes += size_bytes
        if self.is_abandoned or self.done_bytes > self.total_bytes:
            raise buckets.changed_while_copied()


def _unpack_and_check(slide: Path) -> None:
    """Replace a zip by a folder of its name, and refuse a copy that is not one slide."""
    if slide.is_file() and is_zip(slide):
        archive = slide.rename(slide.parent.with_name("slide.zip"))
        unpack_slide(archive, slide)
        archive.unlink()
    slide_files(slide)
