"""A view of a file that leaves out a last line which is still being written."""

import io
from typing import IO, Any

_SEARCHED_BYTES = 1 << 20


def whole_lines(file: IO[bytes], size: int) -> IO[bytes]:
    """Gives the file's first `size` bytes, up to their last line break."""
    end = size
    while end > 0:
        start = max(0, end - _SEARCHED_BYTES)
        file.seek(start)
        chunk = file.read(end - start)
        if (at := chunk.rfind(b"\n")) >= 0:
            end = start + at + 1
            if chunk[at + 1 : at + 2] == b"\0" and end % 2:  # The other half of it, in UTF-16.
                end += 1
            break
        end = start
    file.seek(0)
    return io.BufferedReader(_Beginning(file, end))


class _Beginning(io.RawIOBase):
    def __init__(self, file: IO[bytes], end: int) -> None:
        self._file = file
        self._end = end

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(max(0, min(len(buffer), self._end - self._file.tell())))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            return self._file.seek(self._end + offset)
        return self._file.seek(offset, whence)
