"""Call a gateway with blocking methods."""

import time
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any, Self

import grpc

from icdserve.client.base import BaseClient, parse_models
from icdserve.client.replay_buffer import ReplayBuffer
from icdserve.encounter import Encounter
from icdserve.note import Note, NoteLike, Options, Setting, require_note_iterable
from icdserve.result import Result
from icdserve.rpc import messages as wire
from icdserve.rpc.messages import ModelInfo
from icdserve.v1 import coder_pb2 as pb


class Client(BaseClient):
    """A blocking, thread-safe client of a gateway."""

    _grpc_module = grpc

    def code(
        self,
        note: NoteLike,
        id: str = "",
        *,
        setting: Setting | None = None,
        top: int | None = None,
        service_date: date | None = None,
        **context: Any,
    ) -> Result:
        """Code one `note` as interactive work, as `Coder.code` does. Raises IcdserveError."""
        note = Note.of(note, **context)
        request = self._build_request(note, id, Options(setting, top, service_date))
        with self._translate_errors():
            return wire.result_from_proto(self._call("Code", request).result)

    def code_encounter(
        self,
        notes: Iterable[NoteLike],
        id: str = "",
        *,
        setting: Setting | None = None,
        top: int | None = None,
        service_date: date | None = None,
        procedures: Iterable[str] = (),
        bulk: bool = False,
        **context: Any,
    ) -> Result:
        """Code `notes` as `Coder.code_encounter` does; with `bulk`, behind interactive work."""
        encounter = Encounter.of(notes, id, procedures, **context)
        options = Options(setting, top, service_date)
        request = self._build_encounter_request(encounter, options, bulk)
        with self._translate_errors():
            return wire.result_from_proto(self._call("CodeEncounter", request).result)

    def code_batch(self, notes: Iterable[NoteLike], options: Options | None = None) -> list[Result]:
        """Code `notes` as bulk work, in order. An invalid note's result has an `error`."""
        encoder = self._create_encoder(options)
        with self._translate_errors():
            replies = (self._call("CodeBatch", batch) for batch in encoder.encode_batches(notes))
            return [encoder.decode_result(each) for reply in replies for each in reply.results]

    def code_stream(
        self, notes: Iterable[NoteLike], options: Options | None = None
    ) -> Iterator[Result]:
        """Yield one result for each of `notes`, in order, reopening the stream if it breaks."""
        encoder = self._create_encoder(options)
        buffer = ReplayBuffer(
            map(encoder.encode_stream_request, require_note_iterable(notes)),
            self._reconnect_timeout,
        )
        while True:
            call = self._call("CodeStream", buffer.replay())
            try:
                for reply in call:
                    buffer.acknowledge()
                    yield encoder.decode_result(reply.result)
                break
            except grpc.RpcError as error:
                time.sleep(self._get_retry_delay(error, buffer))
            finally:
                call.cancel()
        buffer.check_complete()

    def models(self) -> list[ModelInfo]:
        """List the gateway's models, the default first."""
        with self._translate_errors():
            return parse_models(self._call("ListModels", pb.ListModelsRequest()))

    def close(self) -> None:
        """Close the connections."""
        for channel in self._channels:
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
