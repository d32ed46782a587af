"""Read-ahead for callers who take tensors, or like slices of them, one by one.

A fill has a fixed cost of milliseconds. So once requests follow an order, those that should come
next are fetched in groups, each on a thread of its own, whose fixed costs overlap.
"""

from __future__ import annotations

import os
import re
import threading
from typing import Any, NamedTuple

from ._fill import fill
from ._place import Place
from ._safetensors import Entry
from ._sealed import Sealed
from ._selection import CHUNK, Selection, grid
from ._tensor_file import SILENT, Tally, TensorFile

BUDGET_BYTES, GPU_BUDGET_BYTES = 512 << 20, 768 << 20  # A fill costs more there.
GROUPS = 3  # They share the budget, and may all be under way.
SHORTEST_RUN = 3  # Two neighbours are just a weight and its bias.
GROWTH = 4  # The bytes ahead for each that the run has taken.
MOST_AHEAD = 512  # In tensors.
RECENT = 16  # In requests. It covers the disorder of several threads.

NUMBER = re.compile(r"([0-9]+)")


def _natural(name: str) -> list[str | tuple[int, str]]:
    parts = NUMBER.split(name)
    return [(len(part), part) if at % 2 else part for at, part in enumerate(parts)]


def _cost(selection: Selection) -> int:
    return max(selection.size, CHUNK)


def _like(model: Selection | None, entry: Entry) -> Selection | None:
    """Returns the same fraction of each of `entry`'s dimensions, if that is exact."""
    if model is None:
        return None
    axes = list(map(range, grid(entry)[1]))
    for at, (axis, length) in enumerate(zip(model.axes, grid(model.entry)[1], strict=True)):
        if len(axis) == length:
            continue
        if at >= len(axes) or not isinstance(axis, range) or axis.step != 1:
            return None
        start, stop = axis.start * len(axes[at]), axis.stop * len(axes[at])
        if start % length or stop % length:
            return None
        axes[at] = range(start // length, stop // length)
    return Selection(entry, tuple(axes))


class _Habits:
    """Predicts which part of a tensor will be asked for."""

    def __init__(self) -> None:
        self._by_kind: dict[tuple[object, ...], Selection] = {}
        self._last: Selection | None = None
        self._steady = False

    @staticmethod
    def _kind(entry: Entry) -> tuple[object, ...]:
        """Tensors that differ only in their layer's number are cut alike."""
        return NUMBER.sub("", entry.name), *entry.shape

    def predict(self, entry: Entry) -> Selection | None:
        usual = self._last if self._steady else None
        return _like(self._by_kind.get(self._kind(entry), usual), entry)

    def learn(self, selection: Selection) -> None:
        self._steady = _like(self._last, selection.entry) == selection
        self._last = self._by_kind[self._kind(selection.entry)] = selection


class _Order(NamedTuple):
    names: list[str]
    positions: dict[str, int]


class _Guess:
    """A tensor that is read ahead. Unless it is taken, it is wiped with the last reference."""

    filled = False

    def __init__(self, selection: Selection, place: Place, group: _Group, due: int) -> None:
        self.selection, self.place, self.group, self.due = selection, place, group, due
        # On the caller's thread, so that the memory belongs to the caller's stream.
        self.tensor = place.empty(selection)

    def take(self) -> Any:
        """Returns None if its group failed."""
        self.group.done.wait()
        if not self.filled:
            return None
        if (stream := self.place.stream()) != self.group.stream:
            self.tensor.record_stream(stream)
        self.filled = False
        return self.tensor

    def __del__(self) -> None:
        if self.filled and not (self.place.gpu and self.group.process != os.getpid()):
            self.place.wipe([self.tensor])


class _Group:
    def __init__(self, place: Place) -> None:
        self.place, self.stream, self.process = place, place.stream(), os.getpid()
        self.done = threading.Event()
        self.cancelled = self.failed = False

    def _poll(self, done: int, total: int) -> None:
        if self.cancelled:
            raise InterruptedError

    def _fill(self, sealed: Sealed, guesses: list[_Guess]) -> None:
        spans = [  # No name is left on a guess, which a traceback would keep.
            span
            for each in guesses
            for span in each.selection.pattern().spans(self.place.address(each.tensor))
        ]
        if self.stream is not None:
            self.stream.synchronize()
        fill(sealed, spans, self.place.gpu, self._poll)
        for guess in guesses:
            guess.filled = True

    def run(self, sealed: Sealed, guesses: list[_Guess]) -> None:
        try:
            self._fill(sealed, guesses)
        except Exception:  # noqa: BLE001 - A caller who wants the faulty part meets it again.
            self.failed = True
        finally:
            guesses.clear()
            self.done.set()


class ReadAhead:
    """Any threads may use it at once, each with a place of its own choice."""

    extra_bytes = 0  # Beyond the budget, from a caller who knows that there is room.
    one_pass = False  # Tensors are wanted once, in natural order, by threads that may lag.

    def __init__(self, file: TensorFile) -> None:
        self._file, self._habits, self._stopped = file, _Habits(), False
        self._orders: list[_Order] = []
        self._start_process()

    def _start_process(self) -> None:
        """A forked child has none of the threads, and the lock may have been held."""
        self._lock = threading.Lock()
        self._groups: list[_Group] = []
        self._guesses: dict[str, _Guess] = {}
        self._recent: dict[str, int] = {}  # The names and costs of the latest requests.
        self._asked: set[str] = set()  # In one pass.
        self._held = self._run_bytes = self._clock = self._cursor = 0
        self._process = os.getpid()

    def take(self, selection: Selection, place: Place, tally: Tally = SILENT) -> Any:
        """Returns a new tensor, as `TensorFile.fetch` does."""
        if self._process != os.getpid():
            self._start_process()
        guess = None
        if not place.is_meta:
            with self._lock:
                guess = self._release(selection.entry.name)
                if guess and (guess.selection, guess.place) != (selection, place):
                    guess = None
                self._observe(selection, place, guess is not None)
        if guess is None or (tensor := guess.take()) is None:
            return self._file.fetch([selection], place, tally)[0]
        tally.add(selection.size)
        return tensor

    def close(self) -> None:
        """Ends the read-ahead, and wipes and frees what was not taken."""
        if self._process != os.getpid():
            self._start_process()
        with self._lock:
            self._stopped = True
            for group in self._groups:
                group.cancelled = True
            self._guesses.clear()
        for group in self._groups:
            group.done.wait()

    def _release(self, name: str) -> _Guess | None:
        if guess := self._guesses.pop(name, None):
            self._held -= _cost(guess.selection)
        return guess

    def _run(self, order: _Order, name: str) -> list[str]:
        """Returns the recent requests that lead up to `name` with no gap."""
        end = start = order.positions[name]
        while start > 0 and order.names[start - 1] in self._recent:
            start -= 1
        return order.names[start : end + 1]

    def _choose_order(self, name: str) -> list[str]:
        """Puts first the order that explains the request best, and returns its run."""
        if not self._orders:
            by_offset = list(self._file.entries)
            natural = sorted(by_offset, key=_natural)
            for names in [natural] if self.one_pass else [sorted(by_offset), by_offset, natural]:
                if all(names != order.names for order in self._orders):
                    self._orders.append(_Order(names, {n: at for at, n in enumerate(names)}))
        runs = [self._run(order, name) for order in self._orders]
        if best := runs.index(max(runs, key=len)):
            self._orders.insert(0, self._orders.pop(best))
            self._cursor = 0
        return runs[best]

    def _observe(self, selection: Selection, place: Place, hit: bool) -> None:
        name = selection.entry.name
        foreseen = hit or self._habits.predict(selection.entry) == selection
        self._habits.learn(selection)
        self._clock += 1
        if self.one_pass:
            self._asked.add(name)
        if self._clock % RECENT == 0:
            overdue = self._clock - (4 * RECENT if self.one_pass else RECENT)
            for passed in [n for n, old in self._guesses.items() if old.due < overdue]:
                self._release(passed)
        self._recent.pop(name, None)
        self._recent[name] = _cost(selection)
        if len(self._recent) > RECENT:
            del self._recent[next(iter(self._recent))]
        self._stopped |= any(group.failed for group in self._groups)
        if self._stopped or len(self._recent) < SHORTEST_RUN:
            return
        run = self._choose_order(name)
        if not hit and not (foreseen and len(run) >= SHORTEST_RUN):
            self._run_bytes = 0
            return
        self._run_bytes = max(
            self._run_bytes + _cost(selection), sum(map(self._recent.__getitem__, run))
        )
        position = self._orders[0].positions[name]
        self._cursor = max(self._cursor if hit else 0, position + 1)
        self._groups = [group for group in self._groups if group.failed or not group.done.is_set()]
        # After a miss, the request itself needs lanes too.
        while len(self._groups) < (GROUPS if hit else 1) and self._start_group(position, place):
            pass

    def _start_group(self, position: int, place: Place) -> bool:
        budget = (GPU_BUDGET_BYTES if place.gpu else BUDGET_BYTES) + self.extra_bytes
        window = min(budget, GROWTH * self._run_bytes)
        room, share = window - self._held, min(window // 2, budget // GROUPS)
        if room < share or self._cursor - position > MOST_AHEAD // 2:
            return False
        names, group, guesses = self._orders[0].names, _Group(place), list[_Guess]()
        size = unknown = 0
        while self._cursor < min(len(names), position + MOST_AHEAD) and unknown < RECENT:
            name = names[self._cursor]
            if name not in self._guesses and name not in self._recent and name not in self._asked:
                wanted = self._habits.predict(self._file.entries[name])
                if (
                    not wanted
                    or not 0 < wanted.size <= budget
                    or wanted.pattern().is_fine_grained()
                ):
                    unknown += 1
                elif size + _cost(wanted) > (min(room, budget // GROUPS) if guesses else room):
                    break
                else:
                    due = self._clock + self._cursor - position
                    try:
                        guesses.append(_Guess(wanted, place, group, due))
                    except (MemoryError, RuntimeError, TypeError, ImportError):
                        # No memory, or no such dtype: only a call that asks for it may fail.
                        self._stopped = True
                        break
                    size += _cost(wanted)
            self._cursor += 1
        if not guesses:
            return False
        arguments = self._file.sealed, list(guesses)
        try:
            threading.Thread(target=group.run, args=arguments, name="claes read-ahead").start()
        except RuntimeError:
            self._stopped = True
            return False
        self._groups.append(group)
        self._held += size
        self._guesses.update((guess.selection.entry.name, guess) for guess in guesses)
        return not self._stopped
