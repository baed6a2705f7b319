"""Read rows from Parquet files."""

from collections.abc import Iterator
from itertools import chain
from typing import IO

from icdserve.errors import InputError
from icdserve.spreadsheets.rows import Row, convert_rows
from icdserve.utils.streams import translate_read_errors


def read_parquet_rows(stream: IO[bytes], name: str) -> Iterator[Row]:
    """Yield the column names and then each row of the file `name` in `stream`."""
    import pyarrow
    import pyarrow.parquet

    try:
        with translate_read_errors(name):
            # Buffered, so that a large row group is not held whole.
            file = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            values = (
                values
                for batch in file.iter_batches(256, use_threads=False)
                for values in zip(*(column.to_pylist() for column in batch.columns), strict=True)
            )
            yield from convert_rows(chain([file.schema_arrow.names], values))
    except pyarrow.ArrowException, OSError:
        raise InputError(f"{name} cannot be read as Parquet. It may be cut short.") from None
