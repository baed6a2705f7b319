"""Let the work on a long note yield its thread to other notes."""

from collections.abc import Callable, Iterator
from typing import TypeVar

Value = TypeVar("Value")


class Yielder:
    """Never yields. The gateway's subclass yields to its event loop."""

    def maybe_yield(self) -> None:
        """Yield if other work is waiting. Callers call this about once a millisecond."""

    def run_blocking(self, kernel: Callable[[], Value]) -> Value:
        """Run `kernel`, compiled code that covers the whole note and cannot yield."""
        return kernel()

    def iterate_slices(self, size: int, step: int) -> Iterator[slice]:
        """Yield at least one slice of `step` items, covering `size`; `maybe_yield` between them."""
        for start in range(0, max(size, 1), step):
            if start:
                self.maybe_yield()
            yield slice(start, start + step)


NO_YIELD = Yielder()
