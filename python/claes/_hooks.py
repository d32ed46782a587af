"""Puts answers of claes's in front of other libraries' functions, for as long as any block lasts.

A function is replaced under every name that a module has for it, which covers `from ... import`.
A module that is imported meanwhile is changed once it has run, before others can copy from it.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, ModuleType
from typing import Any

# It takes the original, and then the call's arguments.
Answer = Callable[..., Any]
Table = Mapping[tuple[str, str], Answer]  # By module and name.


def _replacement(original: Any, answer: Answer) -> Any:
    if isinstance(original, type):

        class Forwarding(type):
            def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
                return answer(original, *args, **kwargs)

            def __instancecheck__(cls, instance: object) -> bool:
                return isinstance(instance, original)

            def __getattr__(cls, name: str) -> Any:
                return getattr(original, name)

        return Forwarding(original.__name__, (), {"__module__": original.__module__})

    def function(*args: Any, **kwargs: Any) -> Any:
        return answer(original, *args, **kwargs)

    # A built-in function does not bind when a class holds it, and neither does a staticmethod.
    functools.update_wrapper(function, original)
    return function if isinstance(original, FunctionType) else staticmethod(function)


ORIGINAL, REPLACEMENT = 0, 1


class _Pair:
    """A function and its replacement, with the names in modules that were found to hold one."""

    def __init__(self, original: object, answer: Answer) -> None:
        self.both = original, _replacement(original, answer)
        self.places: list[tuple[dict[str, object], str]] = []
        # How often each is referred to when no module holds it.
        self.usual = [-1, self.references(REPLACEMENT)]

    def references(self, which: int) -> int:
        return sys.getrefcount(self.both[which])

    def turn(self, old: int) -> None:
        self.places = [at for at in self.places if at[0].get(at[1]) is self.both[old]]
        for names, name in self.places:
            names[name] = self.both[1 - old]


def _search(pairs: list[_Pair], old: int) -> None:
    by_id = {id(pair.both[old]): pair for pair in pairs}
    wanted = set(by_id)
    for module in list(sys.modules.values()):
        # Lazy modules import when they are asked for anything, so they are not asked.
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")
            if not wanted.isdisjoint(map(id, names.values())):
                for name, value in list(names.items()):
                    if pair := by_id.get(id(value)):
                        names[name] = pair.both[1 - old]
                        pair.places.append((names, name))


def _rebind(pairs: list[_Pair], old: int) -> None:
    """A search takes tens of milliseconds, so it is made only if there are new references."""
    for pair in pairs:
        pair.turn(old)
    if any(pair.references(old) != pair.usual[old] for pair in pairs):
        _search(pairs, old)
        for pair in pairs:
            pair.usual[old] = pair.references(old)


class Hooks:
    """Blocks may nest and overlap, on any threads. It is also the finder that watches imports."""

    def __init__(self, table: Table) -> None:
        self._table, self._blocks = table, 0
        self._modules = {module for module, _ in table}
        self._pairs: dict[tuple[str, str], _Pair] = {}
        self._active: list[tuple[str, str]] = []
        self._new_lock()
        os.register_at_fork(after_in_child=self._new_lock)

    def _new_lock(self) -> None:
        self._lock = threading.RLock()

    def _is_due(self, place: tuple[str, str]) -> bool:
        found = getattr(sys.modules.get(place[0]), place[1], None)
        if found is None or place in self._active:
            return False
        if place not in self._pairs or all(found is not x for x in self._pairs[place].both):
            self._pairs[place] = _Pair(found, self._table[place])
        return True

    def _install(self) -> None:
        due = list(filter(self._is_due, self._table))
        self._active += due
        _rebind([self._pairs[place] for place in due], ORIGINAL)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.loader is None:
            return None
        loader = spec.loader

        def run(module: ModuleType) -> None:
            del loader.exec_module
            loader.exec_module(module)
            with self._lock:
                if self._blocks:
                    self._install()

        vars(loader)["exec_module"] = run
        return spec

    @contextmanager
    def installed(self) -> Iterator[None]:
        try:
            with self._lock:
                self._blocks += 1
                # A new list, as another thread may be going through the old one.
                if self not in sys.meta_path:
                    sys.meta_path = [self, *sys.meta_path]
                self._install()
            yield
        finally:
            with self._lock:
                self._blocks -= 1
                if not self._blocks:
                    sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
                    active, self._active = self._active, []
                    _rebind([self._pairs[place] for place in active], REPLACEMENT)
