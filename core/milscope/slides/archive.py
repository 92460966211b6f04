"""Unpack a zipped slide. No native decoder of images runs here, so the gateway may call it."""

import shutil
import stat
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from milscope import limits
from milscope.errors import ErrorCode, MilscopeError
from milscope.slides.confinement import reaches_outside, relative_path
from milscope.slides.content import entry_file, slide_files
from milscope.slides.damage import corrupt_slide

# With other methods, zipfile can use unbounded memory while it unpacks.
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
ENCRYPTED = 0x1


def is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def unpack_slide(zip_path: Path, folder: Path) -> Path:
    """Unpack into `folder`, and return the file to open. After an error the caller removes the folder."""
    try:
        _check_directory_size(zip_path)
        with zipfile.ZipFile(zip_path) as archive:
            _check_sizes(archive.infolist(), zip_path.stat().st_size)
            targets = {member: folder / _relative_path(member) for member in archive.infolist()}
            folder.mkdir(parents=True, exist_ok=True)
            _check_room(folder, sum(member.file_size for member in targets))
            for member, target in targets.items():
                if not member.filename.endswith(("/", "\\")):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(member) as source, target.open("xb") as copy:
                        shutil.copyfileobj(source, copy)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise corrupt_slide("the zip file is cut off or its contents are garbled") from error
    except (FileExistsError, NotADirectoryError) as error:
        raise corrupt_slide("the zip file holds two files of one name") from error
    entry = entry_file(folder)
    slide_files(entry)
    return folder / entry.relative_to(folder.resolve())


def _check_directory_size(zip_path: Path) -> None:
    """Refuse a huge list of members before ZipFile reads all of it into memory."""
    with zip_path.open("rb") as file:
        end_record = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    if end_record and end_record[zipfile._ECD_SIZE] > limits.MAX_ZIP_DIRECTORY_BYTES:  # type: ignore[attr-defined]
        raise _too_many_members()


def _check_sizes(members: list[zipfile.ZipInfo], zip_bytes: int) -> None:
    """The stated sizes can be trusted: zipfile never unpacks more of a member than it states."""
    if len(members) > limits.MAX_FILES:
        raise _too_many_members()
    if not all(0 <= member.header_offset < zip_bytes for member in members):
        raise zipfile.BadZipFile
    unpacked_bytes = sum(member.file_size for member in members)
    allowed_bytes = max(limits.ALWAYS_UNPACKED_BYTES, limits.MAX_ZIP_EXPANSION * zip_bytes)
    if unpacked_bytes > min(allowed_bytes, limits.MAX_UNPACKED_BYTES):
        raise MilscopeError(
            ErrorCode.TOO_LARGE,
            f"The zip would unpack to {unpacked_bytes:,} bytes; the limit is {limits.MAX_ZIP_EXPANSION} "
            f"times its own size, and {limits.MAX_UNPACKED_BYTES // 10**9} GB. "
            "If it is a slide, zip it without compression.",
        )


def _too_many_members() -> MilscopeError:
    return MilscopeError(
        ErrorCode.TOO_LARGE, f"The zip holds over {limits.MAX_FILES:,} files. Zip one slide at a time."
    )


def _check_room(folder: Path, needed_bytes: int) -> None:
    if needed_bytes > shutil.disk_usage(folder).free:
        raise MilscopeError(
            ErrorCode.DISK_FULL, f"Unpacking the zip needs {needed_bytes:,} bytes of disk. Free some space."
        )


def _relative_path(member: zipfile.ZipInfo) -> PurePosixPath:
    path = relative_path(member.filename.replace("\\", "/"))  # as some Windows programs write it
    if stat.S_ISLNK(member.external_attr >> 16):
        raise reaches_outside(member.filename)
    if member.flag_bits & ENCRYPTED or member.compress_type not in METHODS:
        raise MilscopeError(
            ErrorCode.UNSUPPORTED_SLIDE,
            "The zip is encrypted, or compressed in an unusual way. Zip it again with no password, "
            "and with Deflate or no compression.",
        )
    return path
