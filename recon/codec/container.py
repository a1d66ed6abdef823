"""The bytes of a compressed file: a signature, a version, a checksum, a JSON header and the streams."""

import json
import struct
import zlib
from typing import Any

from rayspace.core.errors import RayspaceError

_SIGNATURE, _VERSION = b"\x89RSZ", 2
_START = struct.Struct("<4sBI")


def pack(header: dict[str, Any], streams: list[bytes]) -> bytes:
    """The file."""
    text = json.dumps({**header, "streams": [len(stream) for stream in streams]}, separators=(",", ":"))
    body = b"".join([text.encode(), b"\n", *streams])
    return _START.pack(_SIGNATURE, _VERSION, zlib.crc32(body)) + body


def unpack(data: bytes) -> tuple[dict[str, Any], list[bytes]]:
    """The header and the streams of a file that is whole."""
    signature, version, checksum = _START.unpack(data[: _START.size].ljust(_START.size))
    body = data[_START.size :]
    if signature != _SIGNATURE:
        raise RayspaceError("this is not a file that rayspace compressed")
    if not body or zlib.crc32(body) != checksum:
        raise RayspaceError("the compressed file is cut short or altered: its checksum does not match")
    if not 1 <= version <= _VERSION:
        raise RayspaceError(
            f"the compressed file has format version {version}; it is damaged, or needs a later rayspace"
        )
    text, _, rest = body.partition(b"\n")
    header, streams = json.loads(text), []
    for length in header.pop("streams"):
        streams.append(rest[:length])
        rest = rest[length:]
    return header, streams
