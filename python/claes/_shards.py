"""A rank's items of a distributed checkpoint, as the tensors of one safetensors file."""

import ctypes
import io
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch.distributed.checkpoint.planner import LoadItemType

from . import _tensor_file
from ._errors import FormatError
from ._fill import Span, fill
from ._place import Place, find_place
from ._selection import Selection
from ._tensor_file import Tally, TensorFile

# A planner may allocate each tensor that it is asked for, until that is committed.
BATCH_BYTES = 2 << 30
# safetensors lacks these, so they are stored with a last axis of two reals.
PAIRED = torch.complex32, torch.complex128


def stored_name(index: Any) -> str:
    return f"{index.fqn}@{','.join(map(str, index.offset or ()))}"


def stored_values(data: Any) -> Any:
    """Takes what a planner gives for an item."""
    if isinstance(data, io.BytesIO):
        if view := data.getbuffer():
            return torch.frombuffer(view, dtype=torch.uint8)
        return torch.empty(0, dtype=torch.uint8, device="cpu")
    return torch.view_as_real(data.detach().resolve_conj()) if data.dtype in PAIRED else data


class Read(NamedTuple):
    item: Any
    selection: Selection
    is_paired: bool


def plan_read(file: TensorFile, item: Any, metadata: Any) -> Read:
    whole = Selection.whole(file.entry(stored_name(item.storage_index)))
    if item.type == LoadItemType.BYTE_IO:
        return Read(item, whole, False)
    is_paired = metadata.state_dict_metadata[item.storage_index.fqn].properties.dtype in PAIRED
    wanted = zip(item.storage_offsets, item.lengths, strict=True)
    axes = (*(range(start, start + size) for start, size in wanted), *[range(2)] * is_paired)
    if len(axes) != len(whole.axes) or any(
        axis.start < 0 or axis.stop > size for axis, size in zip(axes, whole.shape, strict=False)
    ):
        raise FormatError(f"{whole.entry.name!r} has the shape {whole.shape}, which lacks {axes}")
    return Read(item, Selection(whole.entry, axes), is_paired)


class _Job(NamedTuple):
    read: Read
    tensor: Any
    place: Place

    def is_direct(self) -> bool:
        """Whether a fill can put the file's bytes where the tensor has them."""
        tensor, selection = self.tensor, self.read.selection
        return bool(
            type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
            and (self.place.gpu or tensor.is_cpu)
            and tensor.dtype == self.place.dtype(selection.entry)
            and not (self.read.is_paired or tensor.is_conj() or tensor.is_neg())
            and tensor.is_contiguous()
            and selection.size
            and not selection.pattern().is_fine_grained()
        )


def _resolve(read: Read, planner: Any) -> _Job:
    if read.item.type == LoadItemType.BYTE_IO:
        tensor = torch.empty(read.selection.size, dtype=torch.uint8, device="cpu")
    else:
        tensor = planner.resolve_tensor(read.item).detach()
        if list(tensor.shape) != list(read.item.lengths):
            raise ValueError(
                f"{read.item.dest_index.fqn!r} has the shape {list(read.item.lengths)} in the "
                f"checkpoint, not {list(tensor.shape)}"
            )
    return _Job(read, tensor, find_place("torch", tensor.device))


def _commit(job: _Job, planner: Any) -> None:
    if job.read.item.type == LoadItemType.BYTE_IO:
        text = ctypes.string_at(job.tensor.data_ptr(), job.tensor.nbytes)
        planner.load_bytes(job.read.item, io.BytesIO(text))
    else:
        planner.commit_tensor(job.read.item, job.tensor)


def _apart(jobs: Iterable[_Job]) -> Iterator[_Job]:
    """Leaves out each that shares memory with an earlier one, as tied weights do."""
    reach: dict[object, int] = defaultdict(int)
    for job in sorted(jobs, key=lambda job: job.tensor.data_ptr()):
        if (start := job.tensor.data_ptr()) >= reach[job.place.device]:
            reach[job.place.device] = start + job.tensor.nbytes
            yield job


def _fill(file: TensorFile, jobs: list[_Job], tally: Tally) -> None:
    """Two selections of one stored shard may interleave, so they go in different fills."""
    fills: dict[object, tuple[Place, list[Span]]] = {}
    seen = Counter[str]()
    for job in jobs:
        selection = job.read.selection
        seen[selection.entry.name] += 1
        _, spans = fills.setdefault((job.place.device, seen[selection.entry.name]), (job.place, []))
        spans += selection.pattern().spans(job.tensor.data_ptr())
        if not job.tensor.is_inference():
            torch.autograd.graph.increment_version(job.tensor)
    for place, together in fills.values():
        place.synchronize()
        size = sum(span.rows * span.size for span in together)
        fill(file.sealed, together, place.gpu, tally.part(size))


def _copy(file: TensorFile, job: _Job, tally: Tally) -> None:
    """By way of scratch on the tensor's device."""
    for index, piece in job.read.selection.pieces(_tensor_file.SCRATCH_BYTES):
        (values,) = file.fetch([piece], job.place, tally)
        try:
            with torch.inference_mode(job.tensor.is_inference()), torch.no_grad():
                if job.read.is_paired:
                    job.tensor[(*index[:-1], ...)].copy_(torch.view_as_complex(values))
                else:
                    job.tensor[(*index, ...)].copy_(values)
        finally:
            job.place.synchronize()
            job.place.wipe([values])
        del values


def load(file: TensorFile, reads: list[Read], planner: Any, tally: Tally) -> None:
    reads = sorted(reads, key=lambda read: read.selection.entry.offset)
    starts = itertools.accumulate((read.selection.size for read in reads), initial=0)
    for _, batch in itertools.groupby(reads, lambda _: next(starts) // BATCH_BYTES):
        jobs = [_resolve(read, planner) for read in batch]
        direct = list(_apart(filter(_Job.is_direct, jobs)))
        _fill(file, direct, tally)
        for job in direct:
            _commit(job, planner)
        filled = set(map(id, direct))
        for job in jobs:
            if id(job) not in filled:
                _copy(file, job, tally)
                _commit(job, planner)
