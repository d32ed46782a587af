"""Large blocks of a store, fetched side by side before they are asked for.

libclaes asks for small ranges, nearly in order. So a plan keeps a window of blocks around the
furthest one that was asked for. What no plan holds is fetched when it is asked for.
"""

import ctypes
import mmap
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_bool, c_uint, c_uint64, c_void_p

from ._library import lib
from ._sources import Store

BLOCK = 16 << 20
GAP = 128 << 10  # Fetching this much costs less than another request.
AHEAD, BEHIND = 272 << 20, 48 << 20  # For all of a store's plans together.
MOST_BLOCKS = 64  # On either side, in one plan.
LINGER = 0.1  # In seconds, before an idle thread ends.

Extent = tuple[int, int]  # A start and an end.


class _BlockRecord(ctypes.Structure):
    _fields_ = [
        ("start", c_uint64),
        ("end", c_uint64),
        ("data", c_void_p),
        ("next", c_void_p),
        ("readers", c_uint),
        ("touched", c_bool),
    ]


class Shelf:
    """A `claes_shelf`, and the memory that its blocks have given back.

    Its calls keep the GIL, as they are much shorter than a wait to get it again.
    """

    new = ctypes.PYFUNCTYPE(c_void_p)(("claes_shelf_new", lib))
    free = ctypes.PYFUNCTYPE(None, c_void_p)(("claes_shelf_free", lib))
    add = ctypes.PYFUNCTYPE(None, c_void_p, c_void_p)(("claes_shelf_add", lib))
    fill = ctypes.PYFUNCTYPE(None, c_void_p, c_void_p, c_void_p)(("claes_shelf_fill", lib))
    remove = ctypes.PYFUNCTYPE(None, c_void_p, c_void_p)(("claes_shelf_remove", lib))
    memset = ctypes.memset  # The module's names may be gone by the time of __del__.

    def __init__(self) -> None:
        self.handle: int = self.new()
        if not self.handle:
            raise MemoryError
        self.spare: deque[mmap.mmap] = deque()
        self.is_plaintext = False  # Then blocks are wiped.

    def __del__(self) -> None:
        self.free(self.handle)

    def room(self) -> mmap.mmap:
        with suppress(IndexError):  # Fresh pages would cost more than receiving into them.
            return self.spare.pop()
        made = mmap.mmap(-1, BLOCK, mmap.MAP_PRIVATE)
        with suppress(OSError):
            made.madvise(mmap.MADV_HUGEPAGE)
        return made


class Block:
    """Its last reference gives its memory back, or cancels it if it has not begun."""

    def __init__(self, start: int, end: int, shelf: Shelf) -> None:
        self.start, self.end, self.address = start, end, 0
        self.ready = threading.Event()
        self.error: BaseException | None = None
        self._shelf, self._record = shelf, _BlockRecord(start, end)
        self.handle = ctypes.addressof(self._record)
        self._memory: mmap.mmap | bytearray | None = None

    def fetch(self, store: Store) -> None:
        size = self.end - self.start
        try:
            self._memory = self._shelf.room() if BLOCK // 2 < size <= BLOCK else bytearray(size)
            self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
            store.read(self.start, memoryview(self._memory)[:size])
            self._shelf.fill(self._shelf.handle, self.handle, self.address)
        except BaseException as error:
            self.error = error
            self._withdraw()

    def _withdraw(self) -> None:
        self._shelf.remove(self._shelf.handle, self.handle)
        if self._shelf.is_plaintext and self.address:
            self._shelf.memset(self.address, 0, self.end - self.start)

    def __del__(self) -> None:
        self._withdraw()
        if self._memory is not None and not isinstance(self._memory, bytearray):
            self._shelf.spare.append(self._memory)


def _blocks(extents: Iterable[Extent]) -> Iterator[Extent]:
    """Merges sorted extents over small gaps, and cuts them to size."""
    start = end = 0
    for first, last in extents:
        if first > end + GAP or start == end:
            if start < end:
                yield start, end
            start = max(first, end)
        end = max(end, last)
        while end - start >= BLOCK:
            yield start, start + BLOCK
            start += BLOCK
    if start < end:
        yield start, end


class _Plan:
    def __init__(self, coming: Iterator[Extent], start: int) -> None:
        self.coming, self.next = coming, next(coming, None)
        self.behind: deque[Block] = deque()
        self.ahead: deque[Block] = deque()
        self.start = self.reached = self.frontier = start

    def find(self, offset: int) -> Block | None:
        for blocks in self.ahead, reversed(self.behind):
            for block in blocks:
                if block.start <= offset < block.end:
                    return block
        return None


class _Stream(_Plan):
    """Reads in sequence. It goes as far ahead as they have come."""

    def __init__(self, start: int) -> None:
        super().__init__(iter(()), start)

    def extend(self, start: int, end: int, store: Store) -> None:
        run = max(0, start - self.start)
        step, first = min(BLOCK, run), self.frontier
        # With one connection it may be the caller's file, which is left alone between reads.
        limit = min(store.size, end + (min(AHEAD, 2 * run) if store.connections > 1 else 0))
        if first < limit and (first < end or limit - first >= step):
            self.coming = _blocks([(first, min(store.size, max(limit, first + step)))])
            self.next = next(self.coming, None)


class Prefetcher:
    """Its threads end soon after the work. They are daemons, as a fetch may stall."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._idle, self._ordered = threading.Condition(self._lock), threading.Condition(self._lock)
        self._queue: deque[weakref.ref[Block]] = deque()
        self._workers = self._resting = 0
        self._plans: list[_Plan] = []
        self._stream = _Stream(0)
        self.shelf = Shelf()

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self._resting += 1
                    self._idle.notify_all()
                    self._ordered.wait_for(lambda: self._queue, LINGER)
                    self._resting -= 1
                if not self._queue:
                    self._workers -= 1
                    if not self._workers:
                        self.shelf.spare.clear()
                    return
                block = self._queue.popleft()()
            if block:
                block.fetch(self._store)
                block.ready.set()
                del block

    def _order(self, start: int, end: int, urgent: bool = False) -> Block:
        block = Block(start, end, self.shelf)
        if not urgent:
            self.shelf.add(self.shelf.handle, block.handle)
        (self._queue.appendleft if urgent else self._queue.append)(weakref.ref(block))
        self._ordered.notify()
        if len(self._queue) > self._resting and self._workers < self._store.connections:
            threading.Thread(target=self._work, name="claes fetch", daemon=True).start()
            self._workers += 1
        return block

    def _advance(self, plan: _Plan, offset: int) -> None:
        plan.reached = max(plan.reached, offset)
        share = max(1, len(self._plans)) * (1 if self._store.connections > 1 else 4)
        while plan.ahead and plan.ahead[0].end <= plan.reached:
            plan.behind.append(plan.ahead.popleft())
        held = sum(block.end - block.start for block in plan.behind)
        while held > max(BLOCK, BEHIND // share) or len(plan.behind) > MOST_BLOCKS:
            held -= plan.behind[0].end - plan.behind.popleft().start
        held = sum(block.end - block.start for block in plan.ahead)
        while plan.next and (
            plan.next[0] <= offset or (held < AHEAD // share and len(plan.ahead) < MOST_BLOCKS)
        ):
            start, plan.frontier = plan.next
            if plan.frontier > offset - BEHIND:
                plan.ahead.append(self._order(start, plan.frontier))
                held += plan.frontier - start
            plan.next = next(plan.coming, None)

    def block_at(self, offset: int, size: int) -> Block:
        """Returns one that holds `offset`, and may not be ready. `size` bytes are wanted."""
        with self._lock:
            plans = sorted([*self._plans, self._stream], key=lambda p: abs(p.reached - offset))
            for plan in plans:
                if block := plan.find(offset):
                    if block.start > plan.reached:
                        self._advance(plan, block.start)
                    return block
            for plan in plans:
                if plan.next and plan.next[0] <= offset < plan.next[0] + BEHIND:
                    self._advance(plan, offset)
                    if block := plan.find(offset):
                        return block
            return self._order(offset, offset + size, urgent=True)

    def fetch(self, start: int, end: int) -> Block:
        """Returns a block that is fetched anew."""
        with self._lock:
            return self._order(start, end, urgent=True)

    @contextmanager
    def _settling(self) -> Iterator[None]:
        """After a failure no block is kept, and a caller's file is no longer in use."""
        try:
            yield
        except Exception:
            with self._lock:
                self._stream = _Stream(0)
                self.shelf.spare.clear()
                if self._store.connections == 1 and not self._plans:
                    self._idle.wait_for(lambda: self._resting == self._workers, timeout=1)
            raise

    @contextmanager
    def expecting(self, extents: Iterable[Extent]) -> Iterator[None]:
        """Takes the extents that the block will ask for, sorted by their starts."""
        plan = _Plan(_blocks(extents), 0)
        with self._settling():
            try:
                with self._lock:
                    self._plans.append(plan)
                    self._advance(plan, plan.next[0] if plan.next else 0)
                yield
            finally:
                with self._lock, suppress(ValueError):
                    plan.ahead.clear()
                    plan.behind.clear()
                    if not self._workers:  # Or the last of them does so.
                        self.shelf.spare.clear()
                    self._plans.remove(plan)

    @contextmanager
    def reading(self, start: int, end: int) -> Iterator[None]:
        """The same for one extent, with read-ahead if it follows the last."""
        with self._settling():
            with self._lock:
                if start != self._stream.frontier and not self._stream.find(start):
                    self._stream = _Stream(start)
                self._stream.extend(start, end, self._store)
                self._advance(self._stream, start)
            yield

    def close(self) -> None:
        with self._lock:
            self._stream = _Stream(0)
            self.shelf.spare.clear()
