"""The progress bar of long jobs."""

import time
from typing import Any

from rich.console import Console
from rich.progress import Progress, TaskID, TimeElapsedColumn

LOG_EVERY_SECONDS = 30


class _Bar(Progress):
    """Rich draws nothing in a log until the end, so there it writes a line now and then."""

    _logged = 0.0

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        self.update(task_id, advance=advance)

    def update(self, task_id: TaskID, **changes: Any) -> None:
        super().update(task_id, **changes)
        self._logged = self._logged or time.monotonic()
        is_due = time.monotonic() - self._logged >= LOG_EVERY_SECONDS
        if is_due and not (self.disable or self.console.is_interactive):
            task = next(each for each in self.tasks if each.id == task_id)
            self.console.out(f"{task.description}: {task.percentage:.0f}%")
            self._logged = time.monotonic()


def create_progress_bar(disable: bool = False) -> Progress:
    """On standard error, so that results can be piped."""
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    return _Bar(*columns, console=Console(stderr=True), redirect_stdout=False, disable=disable)
