"""What a FeedFormat implies: other settings, and the columns that Bronze has besides the declared ones."""

from dataclasses import replace

from easyfabric.metadata.findings import Findings, show
from easyfabric.metadata.keys import DEFAULTS
from easyfabric.metadata.model import Column, TableObject
from easyfabric.metadata.section import Section
from easyfabric.metadata.traits.connections import CONNECTION_TYPES
from easyfabric.metadata.traits.feed_formats import FEED_FORMATS
from easyfabric.metadata.traits.file_types import FILE_TYPES

EVENT, POSITION = "SYSTEMEVENT", "SYSTEMPOSITION"
# The values of EVENT.
UPSERT, DELETE, TRUNCATE = "upsert", "delete", "truncate"
# The text of a value that an event leaves as it was. It is Debezium's own placeholder.
UNCHANGED = "__debezium_unavailable_value"
# The start of the POSITION of a delete that has no version, in a format with `retry_columns`.
NO_VERSION = "9" * 20

_REFUSED_KEYS = ("DeleteWhen", "SequenceBy", "SnapshotDate", "BronzeNotebook", "MidBronzeNotebook")


def with_implied_settings(own: Section, settings: Section, findings: Findings) -> Section:
    """Report the settings that contradict the FeedFormat, and return the settings as it implies them.

    An object's own FeedFormat overrides its connection's other settings, which serve other objects too.
    """
    name = settings["FeedFormat"]
    if not name or not CONNECTION_TYPES[settings["ConnectionType"]].delivers_files:
        return settings
    traits = FEED_FORMATS[name]
    allowed: dict[str, tuple[object, ...]] = {
        "LoadMode": ("changes",),
        "KeepHistory": (True,),
        "FileType": traits.file_types,
        "FileMode": (DEFAULTS["FileMode"],) if FILE_TYPES[traits.file_types[0]].is_table else ("each",),
    }
    refused = (*_REFUSED_KEYS, *traits.refused_keys, *["SourceOrder"] * traits.orders_files)
    allowed |= {key: (DEFAULTS[key],) for key in refused}
    values = dict(settings.values)
    for key, fits in allowed.items():
        if values.get(key) not in (None, (), *fits):
            if key in own.values or "FeedFormat" not in own.values:
                findings.error(settings.at(key), f"{key} contradicts `FeedFormat: {name}`. Remove {key}.")
            del values[key]
        if key != "FileType" or len(fits) == 1:
            values[key] = fits[0]
    values["DeleteWhen"] = f"{EVENT} <> '{UPSERT}'"
    values["SequenceBy"] = (POSITION,) * traits.is_ordered_by_position
    return replace(settings, values=values)


def _check_own_keys(table: TableObject, settings: Section, findings: Findings) -> None:
    written = [("FeedTable", settings.at("FeedTable"))] if table.feed_table else []
    flags = {"WholeSnapshots": table.whole_snapshots, "FilesAreKept": table.files_are_kept}
    written += [(key, settings.at(key)) for key, value in flags.items() if value is not None]
    written += [("DecimalScale", column.place) for column in table.columns if column.decimal_scale is not None]
    for key, place in written:
        formats = [name for name, traits in FEED_FORMATS.items() if key in traits.own_keys]
        if table.feed_format not in formats:
            findings.error(place, f"{key} needs `FeedFormat: {' or '.join(formats)}`. Set that, or remove {key}.")


def with_feed_columns(table: TableObject, settings: Section, findings: Findings) -> TableObject:
    _check_own_keys(table, settings, findings)
    if (traits := table.feed_traits) is None:
        return table
    for column in table.columns:
        if not {EVENT, POSITION}.isdisjoint((column.name.upper(), column.source_name.upper())):
            findings.error(column.place, f"FeedFormat fills the column {show(column.name)} itself. Remove it.")
    columns = tuple(
        Column(
            name=name,
            source_name=name,
            typed_name=name,
            place=settings.at("FeedFormat"),
            is_compared=False,
            description=description,
        )
        for name, description in [(EVENT, "What the event does."), (POSITION, "Its place in the source's log.")]
        if name == EVENT or traits.has_positions
    )
    file_format = table.format
    if not settings["FileType"] and not file_format.extension:
        file_format = replace(file_format, other_types=traits.file_types)
    if file_format.type not in traits.file_types:
        file_format = replace(file_format, type=traits.file_types[0])
    return replace(table, feed_columns=columns, format=file_format)
