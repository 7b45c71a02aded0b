"""Reads a user's file as text, however their editor or shell saved it."""

import hashlib
import json
import tempfile
from pathlib import Path

from kubestrata.base.errors import Fault, SpecError

MAX_BYTES = 16 * 2**20


def read_bytes(root: Path, file: str) -> bytes:
    try:
        with (root / file).open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise SpecError([Fault((), f"cannot be read: {error.strerror}", file)]) from None
    except ValueError:
        raise SpecError([Fault((), f"{file!r} cannot be a file's name. Correct it.")]) from None
    return bounded(data, file)


def bounded(data: bytes, file: str) -> bytes:
    if len(data) > MAX_BYTES:
        raise SpecError([Fault((), f"is larger than {MAX_BYTES // 2**20} MiB. Split it up.", file)])
    return data


def decode(data: bytes, file: str) -> str:
    """Decodes the bytes in their detected encoding, dropping a byte order mark and keeping the line endings."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SpecError([Fault((), "is not text in UTF-8 or UTF-16. Save it as UTF-8.", file, line)]) from None


def read_text(root: Path, file: str) -> str:
    """Reads a file as text, with Windows line endings converted to Unix ones."""
    return decode(read_bytes(root, file), file).replace("\r\n", "\n")


def utf8_copy(path: Path, folder: Path) -> Path:
    """Copies a file for a tool that reads only plain UTF-8. The copy has a stable name and is written atomically."""
    copy = folder / f"{hashlib.sha256(bytes(path)).hexdigest()[:12]}{path.suffix}"
    text = read_text(Path(), str(path)).encode()
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
        draft.write(text)
    return Path(draft.name).replace(copy)
