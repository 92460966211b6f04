"""Uploads that survive a broken connection or a killed gateway.

Bytes are only ever appended, and the offset is the size of the file, so the two cannot disagree.
"""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.utils import formatdate
from typing import Self

from fastapi import HTTPException

from milscope.catalog.database import PASSING_FAULTS
from milscope.catalog.tables import SlideRecord, new_id
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import JobOptions, Upload
from milscope.schemas.base import Schema
from milscope.schemas.projects import DEFAULT_PROJECT
from milscope.storage.atomic import publish
from milscope.storage.data_folder import DataFolder
from milscope.storage.free_space import require_room
from milscope.storage.locks import locked
from milscope.storage.scratch import scratch_folder
from milscope_service.ingest.new_slides import add_upload
from milscope_service.service import Service

TUS_VERSION = "1.0.0"
KEEP_SECONDS = 3 * 24 * 3600
_ID_PATTERN = re.compile("[0-9a-f]{32}")


class Announcement(Schema):
    format_version: int = 1
    length: int
    name: str
    options: JobOptions
    metadata: str  # the header, which tus has the server repeat
    project: str = DEFAULT_PROJECT


class ResumableUpload:
    """Its id becomes the slide's, so that finishing it twice makes one slide."""

    def __init__(self, service: Service, upload_id: str) -> None:
        if not _ID_PATTERN.fullmatch(upload_id):
            raise _no_such_upload()
        self.id = upload_id
        self._service = service
        self._home = service.folder.uploads / upload_id
        self._data = self._home / "data"
        with suppress(FileNotFoundError):  # it has become a slide, or never was
            if not service.catalog.scope.reaches(project := self._announcement().project):
                raise _no_such_upload()
            self._service = service.in_project(project)

    @classmethod
    def create(cls, service: Service, announcement: Announcement) -> Self:
        upload = cls(service, new_id())
        with scratch_folder(service.folder) as staged:
            (staged / "upload.json").write_text(announcement.model_dump_json(), encoding="utf-8")
            (staged / "data").touch()
            publish(staged, upload._home)
        return upload

    def state(self) -> tuple[Upload, dict[str, str]]:
        """And its tus headers. An upload is never shown as whole before it has become a slide."""
        try:
            announced, stored = self._announcement(), self._data.stat()
            if stored.st_size < announced.length:
                upload = Upload(offset=stored.st_size, length=announced.length, slide_id=None, job_id=None)
                expires = formatdate(stored.st_mtime + KEEP_SECONDS, usegmt=True)
                return upload, {"Upload-Metadata": announced.metadata, "Upload-Expires": expires}
            with locked(self._home / "lock"):
                self._finish(announced)
        except FileNotFoundError:
            pass  # it has become a slide, or never was
        if upload_as_slide := self._as_slide():
            return upload_as_slide, {}
        raise _no_such_upload()

    @contextmanager
    def appending(self, offset: int) -> Iterator[Callable[[bytes], None]]:
        with self._alone(), self._data.open("r+b") as file:
            length = self._announcement().length
            if file.seek(0, os.SEEK_END) != offset:
                raise MilscopeError(
                    ErrorCode.CONFLICT,
                    f"The upload is at byte {file.tell()}, not {offset}. Go on from there.",
                )

            def append(block: bytes) -> None:
                if file.tell() + len(block) > length:
                    raise MilscopeError(
                        ErrorCode.TOO_LARGE, f"More was sent than the {length} bytes announced."
                    )
                require_room(self._service.settings, len(block))
                file.write(block)
                file.flush()

            yield append
            os.fsync(file.fileno())

    def terminate(self) -> None:
        with self._alone():
            shutil.rmtree(self._home)

    def _announcement(self) -> Announcement:
        return Announcement.model_validate_json((self._home / "upload.json").read_bytes())

    def _as_slide(self) -> Upload | None:
        with self._service.catalog.statements() as session:
            slide = session.get(SlideRecord, self.id)
        if slide is None:
            return None
        return Upload(
            offset=slide.size_bytes, length=slide.size_bytes, slide_id=slide.id, job_id=slide.newest_job_id
        )

    def _finish(self, announced: Announcement) -> None:
        try:
            if not self._as_slide():
                add_upload(self._service, self.id, announced.name, self._data, announced.options)
        except MilscopeError as error:
            if error.code not in PASSING_FAULTS:
                shutil.rmtree(self._home)
            raise
        shutil.rmtree(self._home)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        try:
            with locked(self._home / "lock", wait=False):
                yield
        except BlockingIOError:
            raise HTTPException(423, "Another request is writing to this upload. Try again soon.") from None
        except FileNotFoundError:
            if self._as_slide():
                raise MilscopeError(ErrorCode.CONFLICT, "This upload is already whole.") from None
            raise _no_such_upload() from None


def remove_expired_uploads(folder: DataFolder) -> None:
    for home in folder.uploads.iterdir():
        with suppress(FileNotFoundError):
            if _ID_PATTERN.fullmatch(home.name):
                touched = max(path.stat().st_mtime for path in (home, *home.iterdir()))
                if time.time() - touched > KEEP_SECONDS:
                    shutil.rmtree(home)


def _no_such_upload() -> MilscopeError:
    return MilscopeError(ErrorCode.NOT_FOUND, "There is no such upload. It may have expired: start it again.")
