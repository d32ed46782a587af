"""A URL or a file object as a `claes_seal_input`."""

import ctypes
import errno
import itertools
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_int, c_uint64, c_void_p
from typing import TypeVar

from ._errors import DamagedError, WrongKeyError
from ._library import lib
from ._prefetch import Block, Prefetcher
from ._sources import Source, StorageOptions, Store, name_of, replaced
from ._stores import open_store

T = TypeVar("T")
Report = Callable[[int], object] | None

HEAD_BYTES = 256  # They hold the header, whose salt tells one sealing from another.


class InputRecord(ctypes.Structure):
    _fields_ = [("read", c_void_p), ("object", c_void_p), ("bytes", c_uint64)]


class _Request(ctypes.Structure):
    _fields_ = [("offset", c_uint64), ("bytes", c_uint64), ("failure", c_int)]


_Serve = ctypes.CFUNCTYPE(None, c_void_p)


class _Server(ctypes.Structure):
    _fields_ = [("serve", _Serve), ("shelf", c_void_p)]


class _Cancelled(Exception):
    pass


class Relay:
    """Carries exceptions out of libclaes's callbacks, and Ctrl-C into them.

    Inputs that one call may read share a relay, and that call is made through `run`.
    """

    def __init__(self) -> None:
        self._failures: dict[int, BaseException] = {}
        self._numbers = itertools.count()
        self._calls: set[object] = set()
        self._cancelling = False

    def errno_for(self, error: BaseException) -> int:
        """Returns a number for a callback to fail with, which `run` turns back into `error`."""
        number = (1 << 20) + next(self._numbers) % (1 << 30)
        self._failures[number] = error
        return number

    def wait(self, block: Block) -> Block:
        while not self._cancelling:
            if block.ready.wait(0.05):
                if block.error:
                    raise block.error
                return block
        raise _Cancelled

    def _call(self, work: Callable[[Report], T], report: Report) -> T:
        self._calls.add(call := object())
        try:
            return work(report)
        except OSError as error:
            if (failure := self._failures.get(error.errno or 0)) is None:
                raise
        finally:
            numbers = list(self._failures)
            self._calls.remove(call)
            if not self._calls:
                for number in numbers:
                    self._failures.pop(number, None)
        raise failure

    def run(self, work: Callable[[Report], T], report: Report = None) -> T:
        """Returns `work(report)`. It may be begun again, and `report` runs on this thread."""
        if threading.current_thread() is threading.main_thread():
            return self._run_aside(work, report)
        while True:
            with suppress(_Cancelled):  # That was meant for the main thread's call.
                return self._call(work, report)
            time.sleep(0.05)

    def _run_aside(self, work: Callable[[Report], T], report: Report) -> T:
        """Signal handlers cannot run under libclaes, and in a callback ctypes would drop what they
        raise. So the main thread only waits."""
        results: list[T] = []
        errors: list[BaseException] = []
        done, claim, ended = 0, threading.Lock(), threading.Event()

        def note(count: int) -> None:
            nonlocal done
            done = count

        def aside() -> None:
            if claim.acquire(blocking=False):
                try:
                    results.append(self._call(work, note if report else None))
                except BaseException as error:
                    errors.append(error)
                ended.set()

        try:
            threading.Thread(target=aside, name="claes read", daemon=True).start()
            while not ended.wait(0.1):
                if report:
                    report(done)
        except BaseException:
            self._cancelling = True
            # A call that has begun writes to the caller's memory until it ends.
            while not ended.is_set() and not claim.acquire(blocking=False):
                with suppress(BaseException):
                    ended.wait()
            self._cancelling = False
            errors.clear()
            raise
        if errors:
            raise errors.pop()
        return results.pop()


class Input:
    """`record` is good while this object lives. Tell `blocks` what will be read.

    With a `store`, the source only gives the name.
    """

    def __init__(
        self,
        source: Source,
        options: StorageOptions = None,
        relay: Relay | None = None,
        store: Store | None = None,
    ) -> None:
        self.name, self.relay = name_of(source), relay or Relay()
        self._store = store = store or open_store(source, options)
        weakref.finalize(self, store.close).atexit = False  # type: ignore[misc, unused-ignore]
        self.size, self.blocks = store.size, Prefetcher(store)
        self._head = bytearray(min(HEAD_BYTES, self.size))
        store.read(0, memoryview(self._head))
        self._tail = b""
        me = weakref.proxy(self)
        self._server = _Server(_Serve(lambda request: me._serve(request)), self.blocks.shelf.handle)
        read = ctypes.cast(lib.claes_input_read, c_void_p)
        self.record = InputRecord(read, ctypes.addressof(self._server), self.size)
        _inputs.add(self)

    def keep_tail(self, size: int) -> None:
        """Fetches the last bytes now, and serves them from then on."""
        if size and self.size > max(HEAD_BYTES, size):
            self._store.read(self.size - size, memoryview(tail := bytearray(size)))
            self._tail = bytes(tail)

    def _serve(self, address: int) -> None:
        request = _Request.from_address(address)
        try:
            if request.offset + request.bytes > self.size:
                raise OSError(errno.ENODATA, "a read goes past the end", self.name)
            if request.offset + request.bytes <= len(self._head):
                lib.claes_input_give(address, bytes(self._head[request.offset :]), request.bytes)
            elif (within := request.offset - self.size + len(self._tail)) >= 0:
                lib.claes_input_give(address, self._tail[within:], request.bytes)
            while request.bytes:
                block = self.relay.wait(self.blocks.block_at(request.offset, request.bytes))
                start = block.address + request.offset - block.start
                lib.claes_input_give(address, start, block.end - request.offset)
        except BaseException as error:
            request.failure = self.relay.errno_for(error)

    def was_replaced(self) -> bool:
        """Another file's chunks never authenticate, so this need only be asked after damage."""
        block = self.blocks.fetch(0, len(self._head))
        block.ready.wait()
        if block.error:
            return getattr(block.error, "errno", None) == errno.ESTALE
        now = (ctypes.c_char * len(self._head)).from_address(block.address)
        return memoryview(now).cast("B") != self._head

    @contextmanager
    def as_plaintext(self) -> Iterator[None]:
        """Wipes what the block fetches. With no tags to show a change, it asks the store."""
        self.blocks.shelf.is_plaintext = True
        try:
            before = self._store.version()
            yield
            after = self._store.version()
            if after != before or after[0] != self.size or (self._head and self.was_replaced()):
                raise replaced(self.name)
        finally:
            self._head[:] = bytes(len(self._head))
            self.blocks.close()

    def run(self, work: Callable[[Report], T], report: Report = None) -> T:
        """As `Relay.run`, and tells a replaced file from a damaged one."""
        try:
            return self.relay.run(work, report)
        except (DamagedError, WrongKeyError):
            if not self._head or not self.was_replaced():
                raise
        raise replaced(self.name)


_inputs: weakref.WeakSet[Input] = weakref.WeakSet()


def _start_child() -> None:
    """The child lacks the threads that were fetching."""
    for each in _inputs:
        each.blocks = Prefetcher(each._store)
        each._server.shelf = each.blocks.shelf.handle


os.register_at_fork(after_in_child=_start_child)
