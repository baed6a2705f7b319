"""Define icdserve's load test for `locust -f`: headless, in the web UI, or with workers.

Each Locust process runs one user, which is an open-loop generator. The master, or the only process,
also runs the coordinator, which sends steps, merges statistics and writes the report.
"""

# Locust's event hooks have no annotations.
# mypy: allow-untyped-calls

import gc
import sys
import traceback
from dataclasses import fields
from typing import Any

import gevent
from gevent.queue import Queue
from locust import LoadTestShape, User, events, task
from locust.env import Environment
from locust.exception import StopUser
from locust.runners import MasterRunner, WorkerRunner

from icdserve.errors import IcdserveError
from icdserve_loadtest.load.config import (
    LOCUST_PREFIX,
    SLO_MISSED_EXIT_STATUS,
    LoadTestConfig,
    format_flag,
)
from icdserve_loadtest.load.coordinator import LoadCoordinator
from icdserve_loadtest.load.generator import LoadGenerator
from icdserve_loadtest.load.stats import OK

_TO_MASTER, _TO_GENERATORS = "icdserve_counts", "icdserve_steps"
_REPORT_INTERVAL_SECONDS = 1
_commands: Queue[dict[str, Any]] = Queue()


class GeneratorUser(User):
    """The Locust user that runs this process's load generator."""

    @task
    def generate_load(self) -> None:
        """Run the coordinator's commands until the test stops, reporting any error to it."""
        runner = self.environment.runner
        try:
            generator = LoadGenerator(
                _read_config(self.environment), runner.worker_index, self._fire_request_event
            )
            try:
                self._run_commands(generator)
            finally:
                generator.close()
        except (IcdserveError, OSError) as error:
            self._send_to_coordinator(error=str(error))
        except Exception:  # Locust would start the task again, and the master would wait for it.
            self._send_to_coordinator(error=traceback.format_exc())
        raise StopUser

    def _run_commands(self, generator: LoadGenerator) -> None:
        # A full garbage collection over the imports and notes would pause the sends.
        gc.freeze()
        self._send_to_coordinator(
            lengths=[sample.note.characters for sample in generator.samples],
            models=sorted({sample.model for sample in generator.samples}),
            skipped_note_count=generator.skipped_note_count,
        )
        for command in _commands:
            greenlet = gevent.spawn(generator.run, **command)
            try:
                while not greenlet.ready():
                    greenlet.join(_REPORT_INTERVAL_SECONDS)
                    self._send_to_coordinator(all_stats=generator.drain_stats())
            finally:
                greenlet.kill()
            self._send_to_coordinator(all_stats=generator.drain_stats())
            self._send_to_coordinator(summaries=greenlet.get())

    def _send_to_coordinator(self, **message: object) -> None:
        self.environment.runner.send_message(_TO_MASTER, message)

    def _fire_request_event(self, kind: str, outcome: str, seconds: float) -> None:
        events.request.fire(
            request_type="icdserve",
            name=kind,
            response_time=1000 * seconds,
            response_length=0,
            exception=None if outcome == OK else IcdserveError(outcome),
        )


class CoordinatedShape(LoadTestShape):
    """The Locust shape that keeps one user in each process while the coordinator runs."""

    coordinator: LoadCoordinator | None = None
    _greenlet: Any = None

    def tick(self) -> tuple[int, float] | None:
        """Start the coordinator; return the user count and spawn rate, or None once it has
        finished.
        """
        runner = self.runner
        assert runner is not None
        if self._greenlet is None:
            self._users = max(runner.worker_count, 1) if isinstance(runner, MasterRunner) else 1
            self._greenlet = gevent.spawn(self._run_coordinator, runner)
        return None if self._greenlet.ready() else (self._users, self._users)

    def _run_coordinator(self, runner: Any) -> None:
        runner.environment.process_exit_code = 1
        try:
            config = _read_config(runner.environment)
            self.coordinator = LoadCoordinator(
                config, self._users, lambda command: runner.send_message(_TO_GENERATORS, command)
            )
            self.coordinator.run()
        except IcdserveError as error:
            print(f"icdserve: {error}", file=sys.stderr)

    def forward_message(self, msg: Any, **_: object) -> None:
        """Pass a generator's `msg` to the coordinator."""
        if self.coordinator:
            self.coordinator.handle_message(msg.data)

    def finish_test(self, environment: Environment) -> None:
        """Stop the coordinator, publish its report and set the exit status of `environment`."""
        coordinator, self.coordinator = self.coordinator, None
        greenlet, self._greenlet = self._greenlet, None
        if greenlet is not None:
            greenlet.kill()
        if coordinator and coordinator.results.steps:
            from icdserve_loadtest.load.report import publish_report

            report = coordinator.results.build_report()
            publish_report(report)
            if not report["stopped"]:
                environment.process_exit_code = 0 if report["met"] else SLO_MISSED_EXIT_STATUS


def _read_config(environment: Environment) -> LoadTestConfig:
    options = vars(environment.parsed_options)
    values = {
        setting.name: options[LOCUST_PREFIX + setting.name] for setting in fields(LoadTestConfig)
    }
    values["server"] = values["server"] or environment.host or ""
    config = LoadTestConfig(**values)
    config.check_addresses()
    return config


def _add_flags(parser: Any) -> None:
    for setting in fields(LoadTestConfig):
        kind = {"action": "store_true"} if setting.type is bool else {"type": setting.type}
        name, help = LOCUST_PREFIX + setting.name, setting.metadata["help"]
        parser.add_argument(format_flag(name), default=setting.default, help=help, **kind)


def _register_message_handlers(environment: Environment, runner: Any, **_: object) -> None:
    if not isinstance(runner, MasterRunner):
        runner.register_message(_TO_GENERATORS, lambda msg, **_: _commands.put(msg.data))
    if not isinstance(runner, WorkerRunner):
        shape = environment.shape_class
        assert isinstance(shape, CoordinatedShape)
        runner.register_message(_TO_MASTER, shape.forward_message)
        events.test_stop.add_listener(shape.finish_test)


events.init_command_line_parser.add_listener(_add_flags)
events.init.add_listener(_register_message_handlers)
