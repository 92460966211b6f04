"""How far each slide of a batch got: one small file a slide."""

import hashlib
import json
from pathlib import Path

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Accepted
from milscope.schemas.base import Schema
from milscope.slides.content import slide_files
from milscope.storage.atomic import atomic_file

RECEIPT_FORMAT_VERSION = 1


class Receipt(Schema):
    format_version: int = RECEIPT_FORMAT_VERSION
    upload_id: str  # empty for a slide in a bucket
    question: str  # a digest of the job's options and of the model's weights
    accepted: Accepted | None = None  # once the upload is whole


class ReceiptFile:
    """A slide that has changed on disk, or that goes to another service, has another."""

    def __init__(self, folder: Path, service_url: str, slide: Path | str) -> None:
        """`slide` is a path, or as text an S3 address."""
        facts: list[object] = [slide]
        if isinstance(slide, Path):
            files = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in slide_files(slide)]
            facts = [slide.name, files]
        self._path = folder / f"{digest(service_url, *facts)}.json"

    def read(self) -> Receipt | None:
        if not self._path.exists():
            return None
        fields = json.loads(self._path.read_bytes())
        if fields["format_version"] > RECEIPT_FORMAT_VERSION:
            raise MilscopeError(
                ErrorCode.NEWER_FORMAT, f"A newer milscope wrote {self._path}. Upgrade milscope."
            )
        return Receipt.model_validate(fields)

    def write(self, receipt: Receipt) -> None:
        with atomic_file(self._path) as partial:
            partial.write_text(receipt.model_dump_json(), encoding="utf-8")


def digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()
