from collections.abc import Iterator
from typing import Annotated, Any

import typer

from ..output import JsonOption, PathArgument, Size, show, show_json, table
from ..storage_options import StorageOptions, parse_storage_options

_SHARDS_SHOWN = 20
_BAR_WIDTH = 30


def run(
    path: PathArgument,
    all_shards: Annotated[bool, typer.Option("--all-shards", help="List every shard.")] = False,
    storage_options: StorageOptions = None,
    as_json: JsonOption = False,
) -> None:
    """Show the splits, shards, fields and record sizes, from the index and a sample of records."""
    from recordio.interop.tfrecord.sources import Source
    from recordio.interop.tfrecord.survey import suggest, survey_compressed
    from recordio.opening import catalog_at, locate
    from recordio.reading.catalog import open_catalog
    from recordio.reading.survey import survey
    from recordio.storage.urls import is_url

    place = None if is_url(path) else locate(path)
    if place is None:
        report = survey(open_catalog(path, parse_storage_options(storage_options)), suggest)
    elif isinstance(place, Source) and place.compression:
        report = survey_compressed(place)
    else:
        report = survey(catalog_at(place), suggest)
    report["format"] = "tfrecord" if isinstance(place, Source) else "recordio"
    if as_json:
        show_json(report)
    else:
        show(_lines(report, all_shards))


def _lines(report: dict[str, Any], all_shards: bool) -> Iterator[str]:
    yield report["path"] + " (TFRecord)" * (report["format"] == "tfrecord")
    for split in report["splits"]:
        yield ""
        count = "uncounted" if split["num_examples"] is None else f"{split['num_examples']:,}"
        yield (
            f"{split['name']}: {count} records in {len(split['shards']):,} "
            f"shard{'s' * (len(split['shards']) != 1)}, {Size(split['size'])}"
        )
        sections = [_storage(split), _shards(split["shards"], all_shards)]
        if split["fields"]:
            sections += [_fields(split), _histogram(split)]
        for section in sections:
            yield from (f"  {line}" for line in section)
            yield ""


def _storage(split: dict[str, Any]) -> Iterator[str]:
    from ..json_values import json_line

    ratio = split["compression_ratio"]
    yield f"codec {split['codec']}, compression {split['compression'] or 'none'}" + (
        f", {ratio:.2f} of the records' {Size(split['raw_size'])}" if ratio else ""
    )
    if codec := split["suggested_codec"]:
        message = "Examples" if codec == "example" else "SequenceExamples"
        yield f'The records look like {message}: codec="{codec}" gives the fields below.'
    if split["metadata"]:
        text = json_line(split["metadata"])
        yield f"metadata {text[:300]}{'...' * (len(text) > 300)}"


def _shards(shards: list[dict[str, Any]], all_shards: bool) -> Iterator[str]:
    shown = shards if all_shards else shards[:_SHARDS_SHOWN]
    rows = [(s["filename"].rpartition("/")[2], _count(s), Size(s["size"])) for s in shown]
    yield from table(["shard", "records", "size"], rows)
    if len(shown) < len(shards):
        yield f"... and {len(shards) - len(shown):,} more (--all-shards lists them)"


def _count(shard: dict[str, Any]) -> object:
    return "?" if shard["num_examples"] is None else shard["num_examples"]


def _fields(split: dict[str, Any]) -> Iterator[str]:
    rows = [
        (
            field["name"] or "(record)",
            field["type"],
            "" if field["shape"] is None else str(tuple(field["shape"])),
            f"{field['records']:,} of {split['sampled']:,}",
        )
        for field in split["fields"]
    ]
    yield from table(["field", "type", "shape", "in sample"], rows)


def _histogram(split: dict[str, Any]) -> Iterator[str]:
    bins = split["record_sizes"]
    most = max(each["records"] for each in bins)
    rows = [
        (
            f"{each['from']:,} - {each['to']:,}",
            each["records"],
            "#" * -(-each["records"] * _BAR_WIDTH // most),
        )
        for each in bins
    ]
    yield from table(["record bytes", "sampled", ""], rows)
