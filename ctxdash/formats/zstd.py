"""Reads a file that is packed with Zstandard."""

import io
from typing import IO, Any

import zstandard


class ZstdFile(io.RawIOBase):
    """The unpacked bytes, as a stream that can be rewound but not otherwise moved."""

    def __init__(self, packed: IO[bytes]) -> None:
        self._packed = packed
        self._reader = self._from_the_start()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._reader.readinto(buffer)
        except zstandard.ZstdError as error:
            raise OSError(str(error)) from None

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if offset or whence == io.SEEK_END:
            raise io.UnsupportedOperation("a packed file can only be rewound")
        if whence == io.SEEK_SET:
            self._reader = self._from_the_start()
        return self._reader.tell()

    def close(self) -> None:
        self._packed.close()
        super().close()

    def _from_the_start(self) -> "zstandard.ZstdDecompressionReader":
        self._packed.seek(0)
        unpacker = zstandard.ZstdDecompressor()
        return unpacker.stream_reader(self._packed, read_across_frames=True, closefd=False)
