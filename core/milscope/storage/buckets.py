"""Slides in S3 buckets: their addresses, and which objects make up each. milscope never writes there."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from milscope.errors import ErrorCode, MilscopeError, optional_import
from milscope.limits import MAX_FILES
from milscope.settings import Settings
from milscope.slides.confinement import relative_path
from milscope.slides.content import PICTURE_SUFFIXES, SLIDE_SUFFIXES

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

S3_SCHEME = "s3://"
PARALLEL_REQUESTS = 10
_ONE_FOR_EACH_SLIDE = SLIDE_SUFFIXES - PICTURE_SUFFIXES - {".dcm"}
_VANISHED = ("404", "NoSuchBucket", "NoSuchKey")
_DENIED = ("403", "AccessDenied", "ExpiredToken", "InvalidAccessKeyId", "SignatureDoesNotMatch")


@dataclass(frozen=True)
class BucketObject:
    key: str
    name: str  # its path in the slide's copy
    size_bytes: int
    etag: str


def is_address(path: str) -> bool:
    return path.startswith(S3_SCHEME)


def listed_address(settings: Settings, address: str) -> str:
    """Return the address without a final slash. Refuse one that is not in a place that the operator lists."""
    address = address.removesuffix("/")
    # Some servers resolve `..` in a key, which would lead out of a listed folder.
    is_plain = not {"", ".", ".."} & set(address.removeprefix(S3_SCHEME).split("/")) and address.isprintable()
    if not is_plain or not _is_within(address, settings.slide_buckets):
        raise MilscopeError(
            ErrorCode.FORBIDDEN,
            "Slides are registered only from the buckets that the operator lists in MILSCOPE_SLIDE_BUCKETS. "
            "Check the address, or have its bucket listed.",
        )
    return address


def split_address(address: str) -> tuple[str, str]:
    """Return the bucket and the key."""
    bucket, _, key = address.removeprefix(S3_SCHEME).partition("/")
    return bucket, key


def copy_folder(data_dir: Path, address: str) -> Path:
    """Return the folder that holds all that milscope keeps of this address."""
    return data_dir / "buckets" / hashlib.sha256(address.encode()).hexdigest()


def copy_path(settings: Settings, address: str) -> Path:
    """Return the path by which the slide's local copy is opened, once a worker has made it."""
    address = listed_address(settings, address)
    return copy_folder(settings.data_dir, address) / "copy" / "files" / PurePosixPath(address).name


def has_copy(settings: Settings, address: str) -> bool:
    return os.access(copy_path(settings, address), os.R_OK)


@contextmanager
def connected(settings: Settings, address: str) -> Iterator["S3Client"]:
    """Yield a client with the credentials, the endpoint and the retries that AWS's own tools would use.

    The SDK's errors can quote those, so only their kind is passed on.
    """
    with optional_import("boto3", "Reading slides from S3", ErrorCode.INVALID_INPUT):
        import boto3
        from botocore import UNSIGNED
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError
        from s3transfer.exceptions import RetriesExceededError, S3DownloadFailedError
    config = Config(connect_timeout=5, read_timeout=20, max_pool_connections=PARALLEL_REQUESTS)
    is_anonymous = _is_within(address, settings.public_buckets)
    try:
        session = boto3.Session()
        if is_anonymous := is_anonymous or session.get_credentials() is None:
            config = config.merge(Config(signature_version=UNSIGNED))
        with closing(session.client("s3", config=config)) as client:
            if _is_within(address, settings.requester_pays_buckets):
                client.meta.events.register("before-call.s3", _accept_charges)
            yield client
    except ClientError as error:
        raise _refusal(error.response.get("Error", {}).get("Code", ""), is_anonymous) from None
    except S3DownloadFailedError:
        raise changed_while_copied() from None
    except (BotoCoreError, RetriesExceededError, ValueError) as error:
        raise _unavailable(type(error).__name__) from None


def slide_objects(client: "S3Client", settings: Settings, address: str) -> list[BucketObject]:
    """List a slide: one object, a .mrxs or .dzi file with its folder, or all that lies in a folder."""
    bucket, key = split_address(address)
    name = PurePosixPath(address).name
    # The key itself sorts before all others that start with it.
    first = next(_listing(client, bucket, key, name, page_size=1), None)
    if first is None or first.key != key:
        return _checked(settings, _listing(client, bucket, f"{key}/".lstrip("/"), f"{name}/"))
    match PurePosixPath(key).suffix.lower():
        case ".mrxs" | ".dzi" as suffix:
            folder = key[: -len(suffix)] + ("_files/" if suffix == ".dzi" else "/")
            listed_address(settings, f"{S3_SCHEME}{bucket}/{folder}")
            parts = _listing(client, bucket, folder, f"{PurePosixPath(folder).name}/")
            return _checked(settings, parts, first)
        case ".dcm" | ".vms" | ".vmu":
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                "This file is only a part of a slide. Give the address of a folder with that slide alone.",
            )
    return _checked(settings, iter(()), first)


def changed_while_copied() -> MilscopeError:
    return MilscopeError(
        ErrorCode.CONFLICT, "The slide changed in its bucket while it was copied. Try again once it is whole."
    )


def _is_within(address: str, places: list[str]) -> bool:
    return any(f"{address}/".startswith(f"{place}/") for place in places)


def _accept_charges(params: dict[str, Any], **_: object) -> None:
    params["headers"]["x-amz-request-payer"] = "requester"


def _listing(
    client: "S3Client", bucket: str, prefix: str, local_prefix: str, page_size: int = 1000
) -> Iterator[BucketObject]:
    pages = client.get_paginator("list_objects_v2").paginate(
        Bucket=bucket, Prefix=prefix, PaginationConfig={"PageSize": page_size}
    )
    for page in pages:
        for found in page.get("Contents", []):
            key = found["Key"]
            yield BucketObject(key, local_prefix + key.removeprefix(prefix), found["Size"], found["ETag"])


def _checked(settings: Settings, listing: Iterator[BucketObject], *known: BucketObject) -> list[BucketObject]:
    """Collect a listing, and stop as soon as it shows that it is not one slide within the limits."""
    objects: list[BucketObject] = []
    slides = size_bytes = 0
    for each in chain(known, listing):
        if each.key.endswith("/"):  # consoles store an empty folder so
            continue
        path = relative_path(each.name)
        objects.append(each)
        size_bytes += each.size_bytes
        slides += path.suffix.lower() in _ONE_FOR_EACH_SLIDE and not path.name.startswith(".")
        if slides > 1:
            raise MilscopeError(
                ErrorCode.INVALID_INPUT, "This folder holds several slides. Register each by its own address."
            )
        if size_bytes > settings.max_upload_bytes or len(objects) > MAX_FILES:
            raise MilscopeError(
                ErrorCode.TOO_LARGE,
                f"A slide from a bucket may have at most {settings.max_upload_bytes:,} bytes "
                f"(MILSCOPE_MAX_UPLOAD_BYTES) in {MAX_FILES:,} files. Check the address.",
            )
    if not objects:
        raise _refusal("NoSuchKey")
    return objects


def _refusal(code: str, is_anonymous: bool = False) -> MilscopeError:
    if code in _VANISHED:
        return MilscopeError(
            ErrorCode.NOT_FOUND, "There is no slide at this S3 address. Check that it is there."
        )
    if code in _DENIED and is_anonymous:
        return MilscopeError(
            ErrorCode.FORBIDDEN,
            "The bucket is not public, and the server used no credentials for it. Its operator sets them as "
            "for AWS's own tools, and lists only public buckets in MILSCOPE_PUBLIC_BUCKETS.",
        )
    if code in _DENIED:
        return MilscopeError(
            ErrorCode.FORBIDDEN,
            f"The bucket refused the server's credentials ({code}). They must allow listing and reading. "
            "If its readers pay, the operator lists it in MILSCOPE_REQUESTER_PAYS_BUCKETS.",
        )
    if code == "InvalidObjectState":
        return MilscopeError(ErrorCode.CONFLICT, "The slide is in cold storage. Restore it, and try again.")
    return _unavailable(code if code.isalnum() else "an unknown error")


def _unavailable(cause: str) -> MilscopeError:
    return MilscopeError(
        ErrorCode.UNAVAILABLE,
        f"The bucket could not be read ({cause:.50}). Try again; if it keeps happening, have the operator "
        "check the server's S3 settings.",
    )
