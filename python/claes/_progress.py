"""The `progress=` argument of long calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[int, int], object]
Progress = bool | Report | None


@contextmanager
def reporting(progress: Progress, description: str) -> Iterator[Report | None]:
    """Gives None, or a function of the bytes done and their total.

    The block calls it last with the two equal. Until then, a total of 0 is one that is not known.
    """
    if progress is None or progress is False:
        yield None
    elif progress is True:
        try:
            from tqdm.auto import tqdm
        except ImportError as error:
            raise ImportError("progress=True needs tqdm: pip install tqdm", name="tqdm") from error
        with tqdm(desc=description, unit="B", unit_scale=True) as bar:

            def show(done: int, total: int) -> None:
                bar.total = total
                bar.update(done - bar.n)

            yield show
    elif callable(progress):
        yield progress
    else:
        raise TypeError(f"progress is True or a function, not {type(progress).__name__}")
