"""A sealed folder at a URL, as a `claes_folder_store`."""

import bisect
import ctypes
import errno
import functools
import itertools
import re
import threading
import weakref
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_uint64, c_void_p

from ._input import Input, InputRecord, Relay
from ._library import lib
from ._prefetch import Block, Shelf
from ._sealed import CHUNK_BYTES, TAG_BYTES
from ._sources import StorageOptions

PART_HEADER_BYTES = 56

_Open = ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, ctypes.POINTER(InputRecord))
_Close = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)


class _StoreRecord(ctypes.Structure):
    _fields_ = [("open", _Open), ("close", _Close), ("object", c_void_p)]


def url_within(folder: str, name: str) -> str:
    """The name goes before any query, and before the rest of a chain."""
    is_http = re.match(r"(?i)(\w+::)*https?://", folder)
    found = re.compile(r"[?#]" if is_http else r"::[\w+.-]+://").search(folder, folder.find("://"))
    path, rest = (folder[: found.start()], folder[found.start() :]) if found else (folder, "")
    return f"{path}{'' if path.endswith('/') else '/'}{name}{rest}"


class _Joined:
    """A file's parts end to end, so that one budget of read-ahead serves them all."""

    def __init__(self, inputs: list[Input]) -> None:
        self._inputs = inputs
        self.starts = list(itertools.accumulate((each.size for each in inputs), initial=0))
        self.size, self.connections = self.starts[-1], inputs[0]._store.connections
        self._last = -1

    def _turn_to(self, at: int) -> None:
        """Drops far parts' idle connections: that is all that closing does to such a store."""
        if at != self._last and self.connections > 1:
            self._last = at
            for number, each in enumerate(self._inputs):
                if abs(number - at) > 1:
                    each._store.close()

    def read(self, offset: int, out: memoryview) -> None:
        while out:
            at = bisect.bisect_right(self.starts, offset) - 1
            self._turn_to(at)
            size = min(len(out), self.starts[at + 1] - offset)
            self._inputs[at]._store.read(offset - self.starts[at], out[:size])
            offset, out = offset + size, out[size:]

    def version(self) -> tuple[object, ...]:
        return self.size, *(each._store.version() for each in self._inputs)

    def close(self) -> None:
        """Each part's store goes with its input."""


class _Window(ctypes.Structure):
    _fields_ = [("input", InputRecord), ("start", c_uint64)]


class Part:
    """It is read by itself while its file is opened, and then as a range of the whole."""

    def __init__(self, source: Input) -> None:
        self.source, self._present, self._windows = source, c_void_p(), dict[Input, _Window]()
        self.lie_in(source, 0)
        read = ctypes.cast(lib.claes_part_read, c_void_p)
        self.record = InputRecord(read, ctypes.addressof(self._present), source.size)

    def lie_in(self, whole: Input, start: int) -> None:
        """Another thread may still be reading by the earlier window."""
        window = self._windows.setdefault(whole, _Window(whole.record, start))
        self._present.value = ctypes.addressof(window)


class _Opening(Block):
    """A part that a thread of its own opens, so that Ctrl-C need not wait for a server."""

    def __init__(self, make: Callable[[], Part]) -> None:
        super().__init__(0, 0, Shelf())
        threading.Thread(target=self._work, args=[make], name="claes open", daemon=True).start()

    def _work(self, make: Callable[[], Part]) -> None:
        try:
            self.part = make()
        except BaseException as error:
            self.error = error
        self.ready.set()


class _Call:
    """One call of libclaes, which opens the manifest or the parts of a file of `size` bytes."""

    def __init__(self, size: int = 0) -> None:
        self.size, self.opened, self.coming = size, list[Part](), dict[bytes, _Opening]()

    def names_from(self, name: bytes) -> list[bytes]:
        """When the second part is wanted, the first is authentic, and tells how many there are."""
        if len(self.opened) != 1:
            return [name]
        chunks = (self.opened[0].source.size - PART_HEADER_BYTES) // (CHUNK_BYTES + TAG_BYTES)
        return [
            b"%s%02x" % (name[:-2], n) for n in range(1, -(-self.size // (chunks * CHUNK_BYTES)))
        ]


class FolderStore:
    """`record` is good while this object lives. A part stays open while a file holds it."""

    def __init__(self, url: str, options: StorageOptions) -> None:
        self._url, self._options, self.relay = url, options, Relay()
        self._parts: weakref.WeakValueDictionary[bytes, Part] = weakref.WeakValueDictionary()
        self._wholes: weakref.WeakKeyDictionary[Part, Input] = weakref.WeakKeyDictionary()
        self._thread = threading.local()
        me = weakref.proxy(self)
        self.record = _StoreRecord(
            _Open(lambda _, name, record: me._open(name, record)), _Close(lambda *_: None)
        )

    def _fetch(self, name: bytes) -> Part:
        source = Input(url_within(self._url, name.decode()), self._options, self.relay)
        if name != b"manifest":  # libclaes checks the last chunk next.
            source.keep_tail((source.size - PART_HEADER_BYTES) % (CHUNK_BYTES + TAG_BYTES))
        return Part(source)

    def _open(self, name: bytes, record: "ctypes._Pointer[InputRecord]") -> int:
        call: _Call = getattr(self._thread, "call", None) or _Call()
        try:
            if (part := self._parts.get(name)) is None:
                if name not in call.coming:
                    for each in call.names_from(name):
                        call.coming[each] = _Opening(functools.partial(self._fetch, each))
                self.relay.wait(opening := call.coming[name])
                part = self._parts.setdefault(name, opening.part)
            call.opened.append(part)
            record[0] = part.record
        except FileNotFoundError:
            return errno.ENOENT
        except BaseException as error:
            return self.relay.errno_for(error)
        return 0

    def opening(self, work: Callable[[], None], size: int = 0) -> list[Part]:
        """Makes a call of libclaes, and returns the parts that it has opened.

        Given their file's size, it opens them side by side.
        """

        def watched(_: object) -> list[Part]:
            self._thread.call = call = _Call(size)
            try:
                work()
            finally:
                del self._thread.call
            return call.opened

        return self.relay.run(watched)

    def join(self, parts: list[Part]) -> Input:
        """Returns the input that serves all of a file's parts from now on."""
        if len(parts) == 1:
            return parts[0].source
        joined = _Joined([part.source for part in parts])
        # Threads that open one file share its parts, and must share its input.
        whole = self._wholes.setdefault(parts[0], Input(self._url, relay=self.relay, store=joined))
        for part, start in zip(parts, joined.starts, strict=False):
            part.lie_in(whole, start)
        return whole
