"""The keys that say when and on what a deployed project runs."""

import re

from easyfabric.metadata import kinds
from easyfabric.metadata.findings import BadValue, show, suggest
from easyfabric.metadata.keys.key import CONFIG, NOTHING, Key
from easyfabric.metadata.kinds import Kind, choice
from easyfabric.metadata.model import Config, Schedule

_DAY = choice("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_CORES = choice("2", "4", "8", "16", "32", "64")


def _time(text: str) -> str:
    if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]", text.strip()):
        raise BadValue(f"is {show(text)}. Write a time from 00:00 to 23:59, or a list such as [02:00, 14:00].")
    return text.strip().zfill(5)


def _time_zone(text: str) -> str:
    from babel.core import get_global

    # Fabric takes the names that Windows has. Each is listed with one city's name in the IANA database.
    zones = get_global("windows_zone_mapping")
    for name, city in zones.items():
        if text.strip().lower() == name.lower():
            return name
        if text.strip().lower() == city.lower():
            raise BadValue(f"is {show(text)}, but Fabric takes Windows' names of time zones. Write {name}.")
    raise BadValue(
        f"is {show(text)}.{suggest(text, zones)} Write Windows' name of the time zone, such as W. Europe Standard Time."
    )


_TIME = Kind("`hh:mm`", _time, {"type": "string", "examples": ["02:00"]})
_TIMES = Kind("`hh:mm` or a list", _time, _TIME.schema, many=True)
_TIME_ZONE = Kind("text", _time_zone, {"type": "string", "examples": ["W. Europe Standard Time"]})

# fmt: off
KEYS = (
    Key("Schedule", CONFIG, _TIMES, "The times of day at which the deployed project builds.", shapes=NOTHING, unset=(),
        ours=True),
    Key("ScheduleDays", CONFIG, Kind("weekday or a list", _DAY.read, _DAY.schema, many=True),
        "The days of `Schedule`, if not every day.", shapes=NOTHING, unset=(), ours=True),
    Key("ScheduleTimeZone", CONFIG, _TIME_ZONE, "The time zone of `Schedule` and `UpkeepTime`, as Windows names it.",
        shapes=NOTHING, unset=Schedule.time_zone, ours=True),
    Key("UpkeepDay", CONFIG, Kind("weekday", _DAY.read, _DAY.schema), "The day of the weekly `maintain` and `verify`.",
        shapes=NOTHING, unset=Schedule.upkeep_day, ours=True),
    Key("UpkeepTime", CONFIG, _TIME, "The time of the weekly `maintain` and `verify`.", shapes=NOTHING,
        unset=Schedule.upkeep_time, ours=True),
    Key("NotebookCores", CONFIG, Kind(_CORES.label, _CORES.read, kinds.ORDINAL.schema),
        "How many vCores the deployed notebook gets.", shapes=NOTHING, unset=Config.notebook_cores, ours=True),
)
# fmt: on
