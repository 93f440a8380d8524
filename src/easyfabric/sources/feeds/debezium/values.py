"""SQL that turns a column's value, as Debezium encodes it, into the text that every source gives."""

import base64
import hashlib
import json
import uuid
from dataclasses import dataclass

from easyfabric.metadata.feeds import UNCHANGED
from easyfabric.metadata.model import Column
from easyfabric.sources.feeds.debezium.messages import Schema
from easyfabric.sqltext import literal

_WITH_SCHEMAS = "or have Debezium write schemas (`value.converter.schemas.enable=true`)"
# What follows a column's name in the message of each refusal.
PROBLEMS = {
    "scale": "is no number. Debezium writes a decimal as bytes, and no schema tells their scale. Set the column's "
    f"DecimalScale to its scale in the database, {_WITH_SCHEMAS}.",
    "unit": "holds a number, and no schema tells its unit. Set the column's DateFormat to epoch-millis if the database "
    f"keeps up to 3 decimals of a second, or to epoch-micros for up to 6, {_WITH_SCHEMAS}.",
    "time": f"holds a time as a number, and no schema tells its unit. Declare the column as bigint, {_WITH_SCHEMAS}.",
    "digits": "holds a decimal that is damaged or has more than 38 digits. Set `decimal.handling.mode=string` in "
    "Debezium, and have the events delivered again.",
    "bytes": "is declared as binary, but does not hold bytes as Debezium writes them by default. Declare it as text.",
}
_NUMBER = literal(r"-?\d+(\.\d+)?([eE][+-]?\d+)?|(?i:nan|-?infinity|(posi|nega)tive_infinity)")
_PER_SECOND = {"": 10**3, "Micro": 10**6, "Nano": 10**9}
# PostgreSQL's infinities, as its JDBC driver numbers them. A date has one pair in the log, and one in a snapshot.
_INFINITY = "when '9223372036825200000' then 'infinity' when '-9223372036832400000' then '-infinity'"
_INFINITE_DAY = (
    "when '-2147472692' then 'infinity' when '-2147472691' then '-infinity' "
    "when '-622191234' then 'infinity' when '-625821272' then '-infinity'"
)


def _placeholders() -> str:
    """Debezium fits its placeholder to the column's type: bytes, an array of each kind, or an hstore."""
    data = UNCHANGED.encode()
    as_bytes = base64.b64encode(data).decode()
    as_uuid = str(uuid.UUID(bytes=hashlib.md5(data, usedforsecurity=False).digest(), version=3))
    nested = ([UNCHANGED], [as_bytes], [as_uuid], list(data), {UNCHANGED: UNCHANGED})
    texts = [UNCHANGED, as_bytes, data.hex(), *(json.dumps(value, separators=(",", ":")) for value in nested)]
    return ", ".join(map(literal, texts))


@dataclass(frozen=True)
class Decoder:
    """Decodes one field. A value that it cannot decode raises an error with the field's number and the problem."""

    number: int
    column: Column | None
    # SQL for the value's JSON type, and for a number with all its digits. Both are slow, so few values may need them.
    json_type: str
    exact: str

    def text(self, value: str, schema: Schema | None) -> str:
        decoded = self._by_schema(value, schema) if schema else self._by_declared_type(value)
        if self.column and self.column.decimal_separator:
            decoded = f"replace({decoded}, '.', {literal(self.column.decimal_separator)})"
        if schema and schema.get("type") not in ("string", "bytes", "array", "map"):
            return decoded
        return f"case when {value} in ({_placeholders()}) then '{UNCHANGED}' else {decoded} end"

    def _by_schema(self, value: str, schema: Schema) -> str:
        name, kind = logical_type(schema), schema.get("type")
        if name == "Decimal":
            # Under `decimal.format=NUMERIC` it is a number. A text such as "1234" is still bytes.
            is_number = f"if({value} < ':' and {value} not like '%=', {self.json_type} <> 'VARCHAR', false)"
            scale = int(schema.get("parameters", {}).get("scale", 0))
            return f"if({is_number}, {self.exact}, {self._decimal(value, f'({scale})')})"
        if name == "VariableScaleDecimal":
            return self._scaled(value)
        if name == "Date":
            return _day(value)
        if name.endswith(("Time", "Timestamp")) and kind in ("int32", "int64"):
            unit, _, stamp = name.partition("Time")
            return (_moment if stamp else _time)(value, _PER_SECOND[unit])
        if kind == "bytes":
            return self._hex(value)
        if kind == "array":
            item = Decoder(self.number, None, "'VARCHAR'", "item")._by_schema("item", schema["items"])
            items = f"list_transform({value} ->> '$[*]', lambda item: {item})"
            return value if item == "item" else f"to_json({items})::varchar"
        if self.column and self.column.type.kind == "binary":
            return self._refused(value, "bytes")
        return value

    def _by_declared_type(self, value: str) -> str:
        column, is_whole = self.column, f"regexp_full_match({value}, '-?[0-9]+')"
        kind = column.type.kind if column else "string"
        if column and column.decimal_scale is not None:
            decoded = (
                f"if({self.json_type} = 'VARCHAR', {self._decimal(value, str(column.decimal_scale))}, {self.exact})"
            )
        elif kind in ("decimal", "double", "float", "smallint", "int", "bigint"):
            number = f"if({self.json_type} = 'DOUBLE', {self.exact}, {value})" if kind == "decimal" else value
            is_plain = f"{value} in ('true', 'false') or regexp_full_match({value}, {_NUMBER})"
            decoded = f"if({is_plain}, {number}, {self._refused(value, 'scale')})"
        elif column and any(pattern.lower().startswith("epoch") for pattern in column.date_formats):
            decoded = f"case {value} {_INFINITY} {_INFINITE_DAY if kind == 'date' else ''} else {value} end"
        elif kind == "date":
            decoded = f"if({is_whole}, {_day(value)}, {value})"
        elif kind == "timestamp" or (column and column.type.is_time):
            decoded = f"if({is_whole}, {self._refused(value, 'unit' if kind == 'timestamp' else 'time')}, {value})"
        else:
            decoded = self._hex(value) if kind == "binary" else value
        has_scale = f"""if({value} like '{{"scale":%,"value":%', {self.json_type} = 'OBJECT', false)"""
        return f"if({has_scale}, {self._scaled(value)}, {decoded})"

    def _refused(self, value: str, problem: str) -> str:
        return f"case when {value} is not null then error('Debezium field {self.number} {problem}') end"

    def _hex(self, value: str) -> str:
        return f"coalesce('0x' || hex(try(from_base64({value}))), {self._refused(value, 'bytes')})"

    def _scaled(self, value: str) -> str:
        return _with("parts", f"({value} ->> ['value', 'scale'])", self._decimal("parts[1]", "parts[2]::int"))

    def _decimal(self, value: str, scale: str) -> str:
        """The bytes are a whole number in two's complement, with the highest byte first."""
        # A cast from bits takes only all 16 bytes as signed.
        size = "octet_length(bytes)"
        signed = f"bytes::bit::hugeint - if({size} < 16 and get_bit(bytes::bit, 0) = 1, 1::hugeint << 8 * {size}, 0)"
        whole = _with("bytes", f"try(from_base64({value}))", f"if({size} between 1 and 16, ({signed})::varchar, null)")
        below_one = f"if(whole like '-%', '-0.', '0.') || lpad(ltrim(whole, '-'), {scale}, '0')"
        text = (
            f"case when {scale} <= 0 then whole || repeat('0', -{scale}) "
            f"when strlen(whole) - (whole like '-%')::int <= {scale} then {below_one} "
            f"else left(whole, -{scale}) || '.' || right(whole, {scale}) end"
        )
        return f"coalesce({_with('whole', whole, text)}, {self._refused(value, 'digits')})"


def logical_type(schema: Schema) -> str:
    """Debezium's and Kafka Connect's types of one name, such as Date, count alike."""
    name: str = schema.get("name") or ""
    return name.rpartition(".")[2] if name.startswith(("io.debezium.", "org.apache.kafka.connect.")) else ""


def _with(name: str, value: str, sql: str) -> str:
    return f"invoke(lambda {name}: {sql}, {value})"


def _day(days: str) -> str:
    """A number that is no day stays as it is, and then fails to convert."""
    day = f"try((date '1970-01-01' + {days}::int)::varchar)"
    return f"case {days} {_INFINITE_DAY} else coalesce({day}, {days}) end"


def _moment(number: str, per_second: int) -> str:
    function = {10**3: "make_timestamp_ms", 10**6: "make_timestamp", 10**9: "make_timestamp_ns"}[per_second]
    return f"case {number} {_INFINITY} else coalesce(try({function}({number}::bigint)::varchar), {number}) end"


def _time(number: str, per_second: int) -> str:
    """MySQL's times are durations, which can be negative or longer than a day."""
    size = f"abs({number}::bigint)"
    seconds, decimals = f"({size} // {per_second})", len(str(per_second)) - 1
    clock = (
        f"printf('%02d:%02d:%02d.%0{decimals}d', {seconds} // 3600, {seconds} // 60 % 60, {seconds} % 60, "
        f"{size} % {per_second})"
    )
    return f"if({number} like '-%', '-', '') || rtrim(rtrim({clock}, '0'), '.')"
