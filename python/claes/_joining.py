"""Several processes that write one sealed folder, and talk over a channel that others can read.

Each guest draws a nonce. The host answers with a new key for this one meeting, sealed under the
user's secret, so a password costs each process one scrypt. The invitations and the reports hold the
folder's data key, and are sealed under that key with the guest's number and nonce as their context.
"""

import ctypes
import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any, NamedTuple

from . import _sealers
from ._errors import DamagedError, WrongKeyError
from ._folder_writer import FolderWriter, encoded
from ._library import Key, StrPath, Text, call, lib, secret

_SIGNATURES: dict[str, list[Any]] = {
    "seal_memory": [c_int, c_void_p, c_void_p, *[c_void_p, c_size_t] * 2, c_void_p, c_void_p],
    "unseal_memory": [c_int, c_void_p, c_void_p, *[c_void_p, c_size_t] * 2, c_void_p, c_void_p],
    "note_invite": [c_int, c_void_p, c_void_p, c_void_p],
    "note_join": [c_int, c_void_p, c_char_p, c_void_p, c_void_p, c_void_p],
    "note_report": [c_int, c_void_p, c_void_p, c_void_p],
    "note_merge": [c_int, c_void_p, c_void_p, c_void_p],
    "note_free": [None, c_void_p],
}
for _name, (_result, *_arguments) in _SIGNATURES.items():
    _function = getattr(lib, f"claes_{_name}")
    _function.restype, _function.argtypes = _result, _arguments


class _Note(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("bytes", c_size_t)]


class Invitation(NamedTuple):
    meeting_key: bytes
    note: bytes


def _copied(text: Text) -> bytearray:
    return bytearray(text.encode(errors="surrogateescape") if isinstance(text, str) else text)


class KeptSecret:
    """A checked copy, which its giver's wiping does not change. It is wiped when it goes."""

    key: bytearray | None = None
    password: bytearray | None = None

    def __init__(self, key: Key | None, password: Text | None = None, context: Text = b"") -> None:
        with secret(key, password, context):
            self.key = None if key is None else _copied(key)
            self.password = None if password is None else _copied(password)
            self.context = bytes(_copied(context))

    def given(self, purpose: str) -> AbstractContextManager[object]:
        """As `secret`, with a context that no file has."""
        context = f"claes joining\0{purpose}\0".encode() + hashlib.sha256(self.context).digest()
        return secret(self.key, self.password, context)

    def __del__(self) -> None:
        for each in self.key, self.password:
            if each:
                each[:] = bytes(len(each))


def new_nonce() -> str:
    return os.urandom(16).hex()


def _seal(note: _Note, under: KeptSecret, purpose: str) -> bytes:
    sealer = _sealers.get()
    with under.given(purpose) as given:
        out = ctypes.create_string_buffer(lib.claes_size_when_sealed(given, note.bytes))
        arguments = note.data, note.bytes, out, len(out), byref(c_size_t())
        call(lib.claes_seal_memory, sealer.handle, given, *arguments)
    return out.raw


@contextmanager
def _unsealed(sealed: bytes, under: KeptSecret, purpose: str, refusal: str) -> Iterator[_Note]:
    sealer, out, size = _sealers.get(), ctypes.create_string_buffer(len(sealed)), c_size_t()
    try:
        with under.given(purpose) as given:
            arguments = sealed, len(sealed), out, len(out), byref(size)
            try:
                call(lib.claes_unseal_memory, sealer.handle, given, *arguments)
            except (WrongKeyError, DamagedError):
                raise WrongKeyError(refusal) from None
        yield _Note(ctypes.addressof(out), size.value)
    finally:
        ctypes.memset(out, 0, len(out))


@contextmanager
def _note_of(writer: FolderWriter, function: Any) -> Iterator[_Note]:
    note = _Note()
    try:
        with writer.using() as handle:
            call(function, handle, byref(note))
        yield note
    finally:
        lib.claes_note_free(byref(note))


def _key_in(note: _Note) -> KeptSecret:
    return KeptSecret(memoryview((ctypes.c_char * note.bytes).from_address(note.data)))


class Host(FolderWriter):
    """The writer that commits."""

    def __init__(self, path: StrPath, kept: KeptSecret) -> None:
        super().__init__(path, kept.key, kept.password, kept.context)
        self._kept, self._meeting_key = kept, KeptSecret(bytes(32))
        self.nonces: dict[int, str] = {}

    def invite(self, nonces: dict[int, str]) -> dict[int, Invitation]:
        """Takes each guest's nonce by its number."""
        self.nonces, key = nonces, self._meeting_key.key
        assert key
        with open("/dev/urandom", "rb", buffering=0) as source:  # `bytes` could not be wiped.
            source.readinto(key)
        # Even with no guest this takes the folder's lock, and clears what a dead writer has left.
        with _note_of(self, lib.claes_note_invite) as note:
            if not nonces:
                return {}
            address = ctypes.addressof(ctypes.c_char.from_buffer(key))
            sealed_key = _seal(_Note(address, len(key)), self._kept, "key")
            return {
                guest: Invitation(
                    sealed_key, _seal(note, self._meeting_key, f"invitation {guest} {nonce}")
                )
                for guest, nonce in nonces.items()
            }

    def merge(self, guest: int, report: bytes) -> None:
        purpose = f"report {guest} {self.nonces[guest]}"
        refusal = f"the report of rank {guest} is damaged, or is another rank's or another save's"
        with _unsealed(report, self._meeting_key, purpose, refusal) as note, self.using() as handle:
            call(lib.claes_note_merge, handle, byref(note))


class Guest(FolderWriter):
    """A writer that adds files to the host's folder, and ends with a report."""

    def __init__(
        self, path: StrPath, kept: KeptSecret, number: int, nonce: str, invitation: Invitation
    ) -> None:
        self._prepare(path)
        self._who = f"{number} {nonce}"
        refusal = f"rank {number} has another key, password or context than the coordinator"
        with _unsealed(invitation.meeting_key, kept, "key", refusal) as note:
            self._meeting_key = _key_in(note)
        purpose = f"invitation {self._who}"
        refusal = f"rank {number}'s invitation is damaged, or is another rank's or another save's"
        with _unsealed(invitation.note, self._meeting_key, purpose, refusal) as note:
            arguments = self._sealer.handle, encoded(path), byref(note), byref(self._handle)
            call(lib.claes_note_join, *arguments)

    def report(self) -> bytes:
        with _note_of(self, lib.claes_note_report) as note:
            return _seal(note, self._meeting_key, f"report {self._who}")
