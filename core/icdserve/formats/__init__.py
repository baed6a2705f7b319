"""Read notes from files and EHR messages, and write results in each output format."""

from typing import Literal

InputFormat = Literal[
    "text",
    "jsonl",
    "json",
    "hl7",
    "html",
    "rtf",
    "cda",
    "csv",
    "tsv",
    "excel",
    "parquet",
    "pdf",
    "docx",
]
OutputFormat = Literal["table", "jsonl", "csv", "fhir", "fhir-transaction", "hl7"]
