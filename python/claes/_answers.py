"""What other libraries' functions do about open sealed folders. All else goes to the original."""

import errno
import inspect
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from . import _stand_in
from ._errors import Error
from ._folder_views import View, WriteView
from ._hooks import Answer, Hooks
from ._place import find_place

_views: list[View] = []


class _Weights(NamedTuple):
    view: View
    stand_in: bytes


def open_views() -> list[View]:
    return list(_views)


def _argument(args: tuple[Any, ...], kwargs: dict[str, Any], position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs.get(name)


def _text(path: object) -> str | None:
    usable = _views and isinstance(path, str | bytes | os.PathLike)
    return os.fsdecode(path) if usable else None  # type: ignore[arg-type]


def _weights_for(contents: bytes | None) -> _Weights | None:
    for view in list(_views):
        if contents and contents in view.names:
            return _Weights(view, contents)
    return None


def _weights_at(path: object) -> _Weights | None:
    try:
        text = _text(path)
        contents = text and os.stat(text).st_size == _stand_in.SIZE and _stand_in.read(text)
    except (OSError, ValueError):
        return None
    return _weights_for(contents or None)


def _view_at(path: object) -> tuple[View, str] | None:
    if (text := _text(path)) and "\0" not in text:
        parent, name = os.path.split(text)
        # The file itself may be a link into a folder, or one from there to unnamed memory.
        for found in os.path.join(os.path.realpath(parent), name), os.path.realpath(text):
            for view in list(_views):
                if view.holds(found):
                    return view, found
    return None


def _target(path: object) -> tuple[WriteView, str] | None:
    if not (found := _view_at(path)):
        return None
    view, text = found
    if not isinstance(view, WriteView):
        raise OSError(errno.EROFS, "the sealed folder is open for reading", view.shown(text))
    return view, text


def _safe_open(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    # PEFT opens an offloaded model's files to write them out again, with the adapter in them.
    if sys._getframe(2).f_code.co_qualname == "PeftModel._update_offload":
        _refuse_offload()
    if not (found := _weights_at(_argument(args, kwargs, 0, "filename"))):
        return original(*args, **kwargs)
    framework = _argument(args, kwargs, 1, "framework")
    place = find_place(str(framework), _argument(args, kwargs, 2, "device"))
    return found.view.reader(found.stand_in, place)


def _diffusers_places_them() -> bool:
    """With a `device_map` it loads each file for the CPU, and then moves every tensor."""
    frame = inspect.currentframe()
    while frame:
        module = frame.f_globals.get("__name__")
        if (module, frame.f_code.co_name) == ("diffusers.models.modeling_utils", "from_pretrained"):
            return frame.f_locals.get("device_map") is not None
        frame = frame.f_back
    return False


def _all_tensors(found: _Weights, framework: str, device: Any, lazily: bool) -> dict[str, Any]:
    reader = found.view.reader(found.stand_in, find_place(framework, device))
    if lazily:
        return reader.all_later()
    with reader:
        return reader.get_tensors()


def _load_file(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not (found := _weights_at(_argument(args, kwargs, 0, "filename"))):
        return original(*args, **kwargs)
    device = _argument(args, kwargs, 1, "device")
    return _all_tensors(found, "pt", device, _diffusers_places_them())


def _load(framework: str) -> Answer:
    """For those who read the file themselves, as `disable_mmap=True` does."""

    def answer(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        data = _argument(args, kwargs, 0, "data")
        if isinstance(data, bytes) and len(data) == _stand_in.SIZE and (at := _weights_for(data)):
            return _all_tensors(at, framework, "cpu", lazily=False)
        return original(*args, **kwargs)

    return answer


def _save_file(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not (target := _target(_argument(args, kwargs, 1, "filename"))):
        return original(*args, **kwargs)
    tensors, _, *metadata = inspect.signature(original).bind(*args, **kwargs).arguments.values()
    return target[0].save(target[1], tensors, metadata[0] if metadata else None)


def _torch_save(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not (target := _target(_argument(args, kwargs, 1, "f"))):
        return original(*args, **kwargs)
    call = inspect.signature(original).bind(*args, **kwargs)

    def write(file: Any) -> None:
        call.arguments["f"] = file
        original(*call.args, **call.kwargs)

    return target[0].stream(target[1], write)


def _torch_load(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    source = _argument(args, kwargs, 0, "f")
    path = getattr(source, "name", None) if hasattr(source, "read") else source
    if not (found := _weights_at(path)):
        if at := _view_at(path):
            at[0].note_use()
        return original(*args, **kwargs)
    found.view.note_use()
    if str(path).endswith(".safetensors"):
        device = _argument(args, kwargs, 1, "map_location")
        return _all_tensors(found, "pt", device, lazily=False)
    kwargs.pop("f", None)
    with found.view.open(found.stand_in) as file:
        return original(file, *args[1:], **kwargs | {"mmap": False})


def _copy_file(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """shutil's `copy`, `copytree` and `move` come here. A stand-in would pass for a backup."""
    source = _argument(args, kwargs, 0, "src")
    if (found := _weights_at(source)) and not _view_at(_argument(args, kwargs, 1, "dst")):
        raise Error(
            f"{found.view.names[found.stand_in]} of {found.view.name} is sealed, so it can be "
            'copied or moved only to the path of a claes.open_folder with "w"'
        )
    return original(*args, **kwargs)


def _open(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    mode = _argument(args, kwargs, 1, "mode")
    writes = isinstance(mode, str) and not set(mode).isdisjoint("wax")
    if writes and not _argument(args, kwargs, 7, "opener"):
        found = _view_at(_argument(args, kwargs, 0, "file"))
        if found and isinstance(found[0], WriteView):
            found[0].make_room(found[1], mode)
    return original(*args, **kwargs)


def _refuse_offload() -> None:
    for view in open_views():
        if threading.current_thread() in view.threads:
            raise Error(
                f"offloading would write weights of {view.name} to a disk unencrypted. Only those "
                "that transformers uses as they are stored can stay in the sealed folder: give "
                'the rest "cpu" in device_map, and leave offload_state_dict off'
            )


def _offload_weight(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    _refuse_offload()
    return original(*args, **kwargs)


def _group_offloading(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if inspect.signature(original).bind(*args, **kwargs).arguments.get("offload_to_disk_path"):
        _refuse_offload()
    return original(*args, **kwargs)


def _gpus(device_map: Any, max_memory: Any) -> set[int]:
    if isinstance(device_map, str):  # As "auto", which shares the model among them all.
        count = sys.modules["torch"].cuda.device_count()
        every = [n for n in range(count) if max_memory is None or max_memory.get(n)]
        return set(every[:1] if device_map == "sequential" else every)
    names = (str(device).removeprefix("cuda:") for device in (device_map or {}).values())
    return {int(name) for name in names if name.isdecimal()}


def _device_map(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """transformers settles this first, so GPUs can start while it builds the model."""
    result, given = original(*args, **kwargs), sys._getframe(2).f_locals
    if found := _view_at(given.get("pretrained_model_name_or_path")):
        for ordinal in _gpus(result, given.get("max_memory")):
            found[0].start_gpu(ordinal)
    return result


_hooks = Hooks(
    {
        ("safetensors", "safe_open"): _safe_open,
        ("safetensors.numpy", "load"): _load("numpy"),
        ("safetensors.numpy", "save_file"): _save_file,
        ("safetensors.torch", "load"): _load("pt"),
        ("safetensors.torch", "load_file"): _load_file,
        ("safetensors.torch", "save_file"): _save_file,
        ("shutil", "copyfile"): _copy_file,
        ("torch.serialization", "load"): _torch_load,
        ("torch.serialization", "save"): _torch_save,
        ("accelerate.utils.offload", "offload_weight"): _offload_weight,
        ("diffusers.hooks.group_offloading", "apply_group_offloading"): _group_offloading,
        ("transformers.integrations.accelerate", "check_and_set_device_map"): _device_map,
        ("transformers.integrations.accelerate", "offload_weight"): _offload_weight,
    }
)
_open_hook = Hooks({("io", "open"): _open})


@contextmanager
def answering(view: View) -> Iterator[None]:
    _views.append(view)
    try:
        with _hooks.installed():
            if isinstance(view, WriteView) and view.is_cramped:
                with _open_hook.installed():
                    yield
            else:
                yield
    finally:
        _views.remove(view)
