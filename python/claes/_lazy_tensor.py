"""A tensor on the CPU that is not read until it is known where it goes."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

# It takes a device and a dtype, and returns the values in a new tensor.
Read = Callable[[Any, Any], Any]

# These need no values.
_DESCRIPTIONS = {
    *(getattr(torch.Tensor, name).__get__ for name in ("shape", "dtype", "device", "ndim")),
    *(getattr(torch.Tensor, name) for name in ("size", "dim", "numel", "element_size")),
    torch.Tensor.is_floating_point,
    torch.is_floating_point,
}


def _is_unread(tensor: object) -> bool:
    return isinstance(tensor, LazyTensor) and "values" not in tensor.state


def _values(tensor: Any) -> Any:
    if _is_unread(tensor):
        tensor.state.setdefault("values", tensor.read("cpu", tensor.dtype))  # Threads may race.
    return tensor.state["values"]


def _with_values(function: Any, args: Any, kwargs: Any) -> Any:
    args, kwargs = tree_map_only(LazyTensor, _values, (args, kwargs or {}))
    with torch._C.DisableTorchFunctionSubclass():
        return function(*args, **kwargs)


def _joined(tensors: Any, dim: int = 0) -> Any:
    shape = torch.cat([torch.empty(each.shape, device="meta") for each in tensors], dim).shape
    reads, own = [each.read for each in tensors], tensors[0].dtype

    def read(device: Any, dtype: Any) -> Any:
        return torch.cat([each(device, own) for each in reads], dim).to(dtype)

    return LazyTensor(shape, own, read)


class LazyTensor(torch.Tensor):  # type: ignore[misc, unused-ignore]
    """`to` a GPU reads it there. Any use that needs its values reads it to the CPU, once."""

    read: Read
    state: dict[str, Any]

    @staticmethod
    def __new__(cls: Any, shape: Any, dtype: Any, read: Read) -> Any:
        self = torch.Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device="cpu")
        self.read, self.state = read, {}
        return self

    def to(self, *args: Any, **kwargs: Any) -> Any:
        if _is_unread(self) and kwargs.keys() <= {"device", "dtype", "non_blocking"}:
            device, dtype, _, _ = torch._C._nn._parse_to(*args, **kwargs)
            read, own, wanted = self.read, self.dtype, dtype or self.dtype
            if device is not None and device.type == "cuda":
                return read(device, wanted)
            if device is None and wanted == own:
                return self
            if device is None:
                return LazyTensor(self.shape, wanted, lambda to, last: read(to, wanted).to(last))
        return _with_values(torch.Tensor.to, (self, *args), kwargs)

    def contiguous(self, *args: Any, **kwargs: Any) -> Any:
        if _is_unread(self) and not args and not kwargs:
            return self
        return _with_values(torch.Tensor.contiguous, (self, *args), kwargs)

    def detach(self) -> Any:
        """It becomes a plain tensor first, as `Parameter` needs both to be of one type."""
        torch.utils.swap_tensors(self, _values(self).detach())
        return self.detach()

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _DESCRIPTIONS and args and _is_unread(args[0]):
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        plain_cat = func is torch.cat and args and kwargs.keys() <= {"dim"}
        if plain_cat and all(_is_unread(x) and x.dtype == args[0][0].dtype for x in args[0]):
            return _joined(*args, **kwargs)
        return _with_values(func, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _with_values(func, args, kwargs)
