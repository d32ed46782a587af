"""Sealed folders as the storage of `torch.distributed.checkpoint`."""

import dataclasses
import os
import pickle
import threading
import uuid
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from torch.distributed.checkpoint import Metadata, StorageReader, StorageWriter
from torch.distributed.checkpoint.metadata import MetadataIndex, StorageMeta
from torch.distributed.checkpoint.storage import WriteResult
from torch.futures import Future

from . import _shards
from ._errors import Error, FormatError, naming
from ._folder import Folder, FolderWriter
from ._joining import Guest, Host, Invitation, KeptSecret, new_nonce
from ._library import Key, StrPath, Text
from ._progress import Progress, reporting
from ._sources import StorageOptions, is_path, is_url, name_of
from ._tensor_file import Tally, TensorFile

__all__ = ["Reader", "Writer"]

METADATA = ".metadata"

# PyTorch does not tell the coordinator's writer that another rank has failed. So a folder that
# waits for its next step is listed here by its path, and a later save to that path closes it.
_waiting: weakref.WeakValueDictionary[str, Host] = weakref.WeakValueDictionary()


def _file_name(rank: int) -> str:
    return f"rank-{rank}.safetensors"


def _done(result: object) -> Any:
    future = Future()
    future.set_result(result)
    return future


def _required(path: StrPath | None) -> StrPath:
    if path is None:
        raise ValueError("give the checkpoint's path, or a checkpoint_id")
    return path


class _Save:
    """One rank's state in one save."""

    def __init__(self, path: StrPath, rank: int) -> None:
        self.path, self.rank, self.nonce = os.path.realpath(path), rank, new_nonce()
        self.host: Host | None = None

    @contextmanager
    def hosting(self) -> Iterator[Host]:
        """A failure drops the folder."""
        if (host := self.host) is None or _waiting.get(self.path) is not host:
            raise Error(f"a later save to {self.path} has taken this one's place")
        del _waiting[self.path]
        try:
            yield host
        except BaseException:
            host.close()
            raise
        _waiting[self.path] = host


class Writer(StorageWriter):  # type: ignore[misc, unused-ignore]
    """Saves to a sealed folder, on a file system that all ranks share.

    Each rank seals its own shards, and `progress` counts those. The folder changes only when all
    have succeeded.
    """

    def __init__(
        self,
        path: StrPath | None = None,
        key: Key | None = None,
        *,
        password: Text | None = None,
        context: Text = b"",
        progress: Progress = None,
    ) -> None:
        self._secret, self._progress = KeptSecret(key, password, context), progress
        self._thread = threading.local()  # All steps of a save run on one thread.
        self.checkpoint_id: StrPath | None = None
        self.reset(path)

    def __getstate__(self) -> dict[str, Any]:
        """For `async_save` in a process, which gets it through a pipe."""
        return {name: value for name, value in vars(self).items() if name != "_thread"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _thread=threading.local())

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: StrPath) -> bool:
        return is_path(checkpoint_id)

    def reset(self, checkpoint_id: StrPath | None = None) -> None:
        if is_url(checkpoint_id):
            raise ValueError(f"{name_of(checkpoint_id)} is a URL; a checkpoint is saved to a path")
        if checkpoint_id is not None:
            if not os.fspath(checkpoint_id):
                raise ValueError("the checkpoint's path is empty")
            self.checkpoint_id = checkpoint_id

    def storage_meta(self) -> Any:
        return StorageMeta(checkpoint_id=self.checkpoint_id)

    # PyTorch gives the rank only to a parameter that is named `kwargs`.
    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("use_collectives", True):
            raise ValueError("the ranks commit a sealed folder together: leave use_collectives on")
        self._thread.save = _Save(_required(self.checkpoint_id), kwargs.get("rank", 0))

    def prepare_local_plan(self, plan: Any) -> Any:
        return dataclasses.replace(plan, storage_data=self._thread.save.nonce)

    def prepare_global_plan(self, plans: list[Any]) -> list[Any]:
        save: _Save = self._thread.save
        if earlier := _waiting.pop(save.path, None):
            earlier.close()
        os.makedirs(os.path.dirname(save.path), exist_ok=True)
        save.host = _waiting[save.path] = Host(save.path, self._secret)
        nonces = {rank: plan.storage_data for rank, plan in enumerate(plans) if rank != save.rank}
        with save.hosting() as host:
            invitations = host.invite(nonces)
        return [
            dataclasses.replace(plan, storage_data=(rank, invitations.get(rank)))
            for rank, plan in enumerate(plans)
        ]

    def _write(self, folder: FolderWriter, rank: int, plan: Any, planner: Any) -> list[Any]:
        tensors, results, name = {}, [], _file_name(rank)
        for item in plan.items:
            values = _shards.stored_values(planner.resolve_data(item))
            tensors[_shards.stored_name(item.index)] = values
            results.append(WriteResult(item.index, values.numel() * values.itemsize, name))
        if tensors:
            folder.name(name, folder.save(tensors, {"format": "pt"}, self._progress))
        return results

    def write_data(self, plan: Any, planner: Any) -> Any:
        save: _Save = self._thread.save
        if save.host:
            with save.hosting() as host:
                return _done(self._write(host, save.rank, plan, planner))
        if getattr(planner, "_enable_plan_caching", False):
            raise ValueError("a plan carries a key for one save: turn enable_plan_caching off")
        invitation: Invitation
        rank, invitation = plan.storage_data
        with closing(Guest(save.path, self._secret, rank, save.nonce, invitation)) as guest:
            results = self._write(guest, rank, plan, planner)
            return _done([*results, WriteResult(MetadataIndex(""), 0, guest.report())])

    def finish(self, metadata: Any, results: list[list[Any]]) -> None:
        save: _Save = self._thread.save
        del self._thread.save
        with save.hosting() as host, closing(host):
            results = [list(each) for each in results]
            for rank in host.nonces:
                host.merge(rank, results[rank].pop().storage_data)
            metadata.storage_data = {one.index: one.storage_data for rs in results for one in rs}
            metadata.storage_meta = StorageMeta(checkpoint_id=save.path, save_id=str(uuid.uuid4()))
            with host.stream() as stream:
                pickle.dump(metadata, stream)
            host.name(METADATA, stream.file)
            host.commit()


class Reader(StorageReader):  # type: ignore[misc, unused-ignore]
    """Loads from a sealed folder at a path or a URL. Only what is authentic is unpickled.

    Each rank decrypts the rows that it needs, and `progress` counts those.
    """

    def __init__(
        self,
        path: StrPath | None = None,
        key: Key | None = None,
        *,
        password: Text | None = None,
        context: Text = b"",
        storage_options: StorageOptions = None,
        progress: Progress = None,
    ) -> None:
        self._secret, self._progress = KeptSecret(key, password, context), progress
        self._source, self._options = path, storage_options
        self._failure: Exception | None = None

    @property
    def checkpoint_id(self) -> str | None:
        """PyTorch logs it, so it lacks a URL's secrets."""
        return None if self._source is None else name_of(self._source)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: StrPath) -> bool:
        return is_path(checkpoint_id) or is_url(checkpoint_id)

    def reset(self, checkpoint_id: StrPath | None = None) -> None:
        if checkpoint_id is not None:
            self._source = checkpoint_id

    def _open(self) -> Any:
        kept, source = self._secret, _required(self._source)
        self._folder = Folder(source, kept.key, kept.password, kept.context, self._options)
        with naming(source):
            if METADATA not in self._folder.entries:
                raise FormatError(f"the folder has no {METADATA}, so it is not a checkpoint")
            with closing(self._folder.open(METADATA)) as sealed:
                sealed.read_into(0, text := bytearray(sealed.size))
        metadata = pickle.loads(text)
        metadata.storage_meta.load_id = str(uuid.uuid4())
        return metadata

    def read_metadata(self, *args: Any, **kwargs: Any) -> Any:
        # `load` swallows a failure, asks again with a rank, and then says only that there is no
        # metadata. So that call gets an empty one, and the next step raises the failure.
        if self._failure and "rank" in kwargs:
            return Metadata({})
        self._failure = None
        try:
            return self._open()
        except Exception as error:
            self._failure = error
            raise

    def set_up_storage_reader(
        self, metadata: Any, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        if self._failure:
            raise self._failure
        self._metadata = metadata

    def prepare_local_plan(self, plan: Any) -> Any:
        return dataclasses.replace(plan, storage_data=self._metadata.storage_meta.save_id)

    def prepare_global_plan(self, plans: list[Any]) -> list[Any]:
        if len({plan.storage_data for plan in plans}) > 1:
            raise Error(f"the ranks have found different checkpoints at {self.checkpoint_id}")
        return plans

    def read_data(self, plan: Any, planner: Any) -> Any:
        items = defaultdict(list)
        for item in plan.items:
            items[self._metadata.storage_data[item.storage_index]].append(item)
        with naming(self._source), closing(self._folder), ExitStack() as stack:
            work = []
            for name, wanted in items.items():
                file = TensorFile(stack.enter_context(closing(self._folder.open(name))))
                work.append((file, [_shards.plan_read(file, i, self._metadata) for i in wanted]))
            total = sum(read.selection.size for _, reads in work for read in reads)
            tally = Tally(stack.enter_context(reporting(self._progress, "Loading")), total)
            for file, reads in work:
                _shards.load(file, reads, planner, tally)
                file.sealed.close()
        return _done(None)
