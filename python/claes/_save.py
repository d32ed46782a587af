"""Tensors and arrays, into a sealed safetensors file."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from ._library import Key, Text, secret
from ._plan import Plan
from ._progress import Progress, reporting
from ._sources import name_of
from ._targets import Sealing, Target, open_output


def save_file(
    tensors: Mapping[str, Any],
    target: Target,
    key: Key | None = None,
    metadata: Mapping[str, str] | None = None,
    *,
    password: Text | None = None,
    context: Text = b"",
    progress: Progress = None,
) -> None:
    """Saves PyTorch's tensors or NumPy's arrays. A failure leaves a path's old file as it was.

    A GPU encrypts its own tensors, after the work that is queued on the current stream.
    Where the host stands in, their plaintext passes through its memory.
    """
    plan = Plan(tensors, metadata)
    with (
        secret(key, password, context) as given,
        reporting(progress, name_of(target)) as report,
        open_output(target) as output,
        closing(Sealing(output, given)) as sealing,
    ):
        plan.seal(sealing, 0, plan.size, (lambda done: report(done, plan.size)) if report else None)
        sealing.finish()
        if report:
            report(plan.size, plan.size)
        output.commit()
