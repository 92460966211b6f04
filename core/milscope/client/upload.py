"""Uploads a slide by the tus protocol, which resumes from the last byte that arrived."""

import json
import tempfile
import zipfile
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from milscope.client.connection import Connection, parse_answer
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import ReportProgress
from milscope.schemas.api import Accepted, JobOptions, Upload
from milscope.slides.content import entry_file, slide_files
from milscope.storage.atomic import naming_a_full_disk

PART_BYTES = 16 * 2**20
_TUS = {"Tus-Resumable": "1.0.0"}


@dataclass(frozen=True)
class Package:
    """A slide as one file."""

    name: str
    file: BinaryIO
    size_bytes: int


@contextmanager
def packaged(slide: Path) -> Iterator[Package]:
    """Yield the slide as one file. Several files are zipped reproducibly, so that the upload can resume."""
    entry, files = entry_file(slide), slide_files(slide)
    if files == [entry]:
        with entry.open("rb") as file:
            yield Package(entry.name if slide.is_dir() else slide.name, file, entry.stat().st_size)
        return
    with tempfile.TemporaryFile() as bundle:
        with naming_a_full_disk(), zipfile.ZipFile(bundle, "w", strict_timestamps=False) as archive:
            for member in sorted(files):
                archive.write(member, member.relative_to(entry.parent))
        yield Package(f"{slide.resolve().name}.zip", cast(BinaryIO, bundle), bundle.tell())


def start_upload(connection: Connection, package: Package, options: JobOptions) -> str:
    """Create an upload on the service, and return its id."""
    fields = {"filename": package.name} | options.model_dump(exclude_none=True)
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()}
    metadata = ",".join(
        f"{name} {b64encode(text.encode(errors='replace')).decode()}" for name, text in texts.items()
    )
    headers = _TUS | {"Upload-Length": str(package.size_bytes), "Upload-Metadata": metadata}
    response = connection.patiently(lambda: connection.send("POST", "uploads", headers=headers))
    return response.headers["Location"].rpartition("/")[2]


def finish_upload(
    connection: Connection, package: Package, upload_id: str, report: ReportProgress
) -> Accepted:
    path = f"uploads/{upload_id}"

    def advance() -> Upload:
        upload = parse_answer(Upload, connection.send("GET", path))
        if upload.job_id is None:
            report("uploading MB", upload.offset // 10**6, -(-package.size_bytes // 10**6))
            _send_part(connection, path, package, upload.offset)
        return upload

    while True:
        upload = connection.patiently(advance)
        if upload.slide_id and upload.job_id:
            return Accepted(slide_id=upload.slide_id, job_id=upload.job_id)


def _send_part(connection: Connection, path: str, package: Package, offset: int) -> None:
    wanted_bytes = min(PART_BYTES, package.size_bytes - offset)
    package.file.seek(offset)
    part = package.file.read(wanted_bytes + 1)
    if len(part) != min(wanted_bytes + 1, package.size_bytes - offset):
        raise MilscopeError(
            ErrorCode.INVALID_INPUT, f"{package.name} changed while it was sent. Send it once it is complete."
        )
    headers = _TUS | {"Upload-Offset": str(offset), "Content-Type": "application/offset+octet-stream"}
    try:
        connection.send("PATCH", path, headers=headers, content=part[:wanted_bytes])
    except MilscopeError as error:
        if error.code != ErrorCode.CONFLICT:
            raise
        # More has since arrived over a connection that broke: ask for the offset again.
        raise MilscopeError(ErrorCode.UNAVAILABLE, error.message) from error
