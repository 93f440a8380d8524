"""The keys that say how text becomes a typed value. A column inherits them."""

import re

from easyfabric.metadata import kinds
from easyfabric.metadata.findings import BadValue, show
from easyfabric.metadata.keys.key import ANYWHERE, CONVERSION, LANDING, Key, Shapes
from easyfabric.metadata.kinds import Kind, choice

_IN_BRONZE_SQL: Shapes = {
    "landing": lambda table, column: bool(column.source_expression if column else table.source_filter_query),
    "history": lambda table, column: column is None and table.delete_filter_query is not None,
}


def _locale(text: str) -> str | None:
    from babel import Locale, UnknownLocaleError

    try:
        return str(Locale.parse(text.strip().replace("-", "_"))) if text.strip() else None
    except (ValueError, UnknownLocaleError):
        raise BadValue(f"{show(text)} is not known. Write a language code, such as nl or pt-BR.") from None


def _year(text: str) -> int | None:
    if text and not re.fullmatch(r"(?:1[1-9]|[2-9][0-9])[0-9]{2}", text.strip()):
        raise BadValue(f"is {show(text)}. Write a year from 1100 to 9999, such as 2049.")
    return int(text) if text else None


def _currency(text: str) -> str | None:
    if text.strip() and not re.fullmatch(r"[^\d\s()+−.,-][^\d()+−,-]{0,9}", text.strip()):
        raise BadValue(f"is {show(text)}. Write one sign or code, such as '$' or EUR.")
    return text.strip() or None


_LOCALE = Kind("language code", _locale, kinds.TEXT.schema)
_YEAR = Kind("year", _year, kinds.INTEGER.schema)
_CURRENCY = Kind("text", _currency, kinds.TEXT.schema)

# fmt: off
KEYS = (
    Key("DateFormat", ANYWHERE, kinds.DATE_FORMATS,
        "How the source writes dates. If no pattern fits, the ISO forms are tried.", shapes=CONVERSION,
        column_field="date_formats"),
    Key("TimeZone", ANYWHERE, kinds.TEXT, "The zone of timestamps without an offset, such as `Europe/Amsterdam`.",
        shapes=CONVERSION, column_field="time_zone", ours=True),
    Key("TwoDigitYearMax", ANYWHERE, _YEAR,
        "The latest year that `yy` can mean. If unset, the years 50 to 99 do not convert.", shapes=CONVERSION,
        column_field="two_digit_year_max", ours=True),
    Key("Locale", ANYWHERE, _LOCALE, "The language of month names and booleans, such as `nl`.",
        shapes=CONVERSION, column_field="locale", ours=True),
    Key("CurrencySymbol", ANYWHERE, _CURRENCY,
        "A sign or code to drop from numbers. With it, a number in brackets is negative.", shapes=CONVERSION,
        column_field="currency_symbol", ours=True),
    # A number in a typed source, such as Parquet, lands as text with this separator.
    Key("DecimalSeparator", ANYWHERE, kinds.SEPARATOR, "The decimal separator: the comma in `1.234,56`.",
        shapes=LANDING | CONVERSION, column_field="decimal_separator", ours=True),
    Key("ThousandsSeparator", ANYWHERE, kinds.SEPARATOR, "The thousands separator: the point in `1.234,56`.",
        shapes=CONVERSION, column_field="thousands_separator", ours=True),
    Key("ConversionViolationAction", ANYWHERE, choice("raise", "setnull", "quarantine"),
        "What happens to a live value that does not convert. `raise` fails Silver, `setnull` loads NULL, and "
        "`quarantine` keeps the row out of Silver.", shapes=CONVERSION, column_field="on_conversion_failure",
        ours=True),
    Key("AnsiMode", ANYWHERE, kinds.FLAG, "If false, expressions behave as in Spark with ANSI mode off.",
        shapes=_IN_BRONZE_SQL | CONVERSION, field="ansi", column_field="ansi", ours=True),
)
# fmt: on
