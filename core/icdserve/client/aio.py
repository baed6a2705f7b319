"""Call a gateway from asyncio."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from datetime import date
from typing import Any, Self

import grpc

from icdserve.client.base import BaseClient, parse_models
from icdserve.client.replay_buffer import AsyncReplayBuffer
from icdserve.encounter import Encounter
from icdserve.note import Note, NoteLike, Options, Setting, require_note_iterable
from icdserve.result import Result
from icdserve.rpc import messages as wire
from icdserve.rpc.messages import ModelInfo
from icdserve.v1 import coder_pb2 as pb


class AsyncClient(BaseClient):
    """An asyncio client of a gateway. Create it inside the event loop that uses it."""

    _grpc_module = grpc.aio

    async def code(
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
            return wire.result_from_proto((await self._call("Code", request)).result)

    async def code_encounter(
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
            return wire.result_from_proto((await self._call("CodeEncounter", request)).result)

    async def code_batch(
        self, notes: Iterable[NoteLike], options: Options | None = None
    ) -> list[Result]:
        """Code `notes` as bulk work, in order. An invalid note's result has an `error`."""
        encoder = self._create_encoder(options)
        with self._translate_errors():
            return [
                encoder.decode_result(each)
                for batch in encoder.encode_batches(notes)
                for each in (await self._call("CodeBatch", batch)).results
            ]

    async def code_stream(
        self, notes: Iterable[NoteLike] | AsyncIterable[NoteLike], options: Options | None = None
    ) -> AsyncIterator[Result]:
        """Yield one result for each of `notes`, in order, reopening the stream if it breaks."""
        encoder = self._create_encoder(options)
        source = (
            notes
            if isinstance(notes, AsyncIterable)
            else _iterate_async(require_note_iterable(notes))
        )
        buffer = AsyncReplayBuffer(
            (encoder.encode_stream_request(note) async for note in source), self._reconnect_timeout
        )
        try:
            while True:
                call = self._call("CodeStream", buffer.replay())
                try:
                    async for reply in call:
                        buffer.acknowledge()
                        yield encoder.decode_result(reply.result)
                    break
                except grpc.RpcError as error:
                    await asyncio.sleep(self._get_retry_delay(error, buffer))
                finally:
                    call.cancel()
        finally:
            buffer.close()
        buffer.check_complete()

    async def models(self) -> list[ModelInfo]:
        """List the gateway's models, the default first."""
        with self._translate_errors():
            return parse_models(await self._call("ListModels", pb.ListModelsRequest()))

    async def close(self) -> None:
        """Close the connections."""
        await asyncio.gather(*(channel.close() for channel in self._channels))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def _iterate_async(notes: Iterable[NoteLike]) -> AsyncIterator[NoteLike]:
    for note in notes:
        yield note
