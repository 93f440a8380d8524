"""The keys of an API."""

from easyfabric.metadata import api_values, kinds
from easyfabric.metadata.keys.key import CONNECTION, LANDING, NOTHING, OBJECT, SHARED, Key

_API = ("api",)

# fmt: off
KEYS = (
    Key("BaseUrl", CONNECTION, api_values.BASE_URL,
        "The API's address. Each object's `SourceTable` is a path below it.", shapes=LANDING,
        field="connection.base_url", ours=True, only_for=_API),
    Key("Auth", CONNECTION, api_values.AUTH, "How to sign in.", shapes=NOTHING, field="connection.auth", ours=True,
        only_for=_API),
    Key("Paging", SHARED, api_values.PAGING, "How to get from one page of rows to the next.", shapes=NOTHING,
        field="connection.paging", ours=True, only_for=_API),
    Key("Query", SHARED, api_values.QUERY, "The URL's parameters. An object's are added to its connection's.",
        shapes=LANDING, field="connection.query", computed=True, ours=True, only_for=_API),
    Key("Headers", SHARED, api_values.HEADERS, "The request's headers. An object's are added to its connection's.",
        shapes=LANDING, field="connection.headers", computed=True, ours=True, only_for=_API),
    Key("Parent", OBJECT, kinds.TEXT,
        "Calls the API once for each live row of that object, which fills each `{column}` in `SourceTable`.",
        shapes=LANDING, field="parent", ours=True, only_for=_API),
    Key("NotFoundIsEmpty", SHARED, kinds.FLAG,
        "If true, a 404 for one row of the `Parent` counts as an answer with no rows.", shapes=LANDING,
        field="not_found_is_empty", ours=True, only_for=_API),
    Key("CursorParameter", SHARED, kinds.TEXT, "The URL parameter that asks for the rows changed since the last load.",
        shapes=LANDING, field="cursor_parameter", ours=True, only_for=_API),
    Key("MaxPages", SHARED, kinds.LIMIT, "A load is refused if a list has more pages than this.", shapes=NOTHING,
        field="connection.max_pages", ours=True, only_for=_API),
    Key("MaxMegabytes", SHARED, kinds.LIMIT, "A load is refused if it receives more than this, once decompressed.",
        shapes=NOTHING, field="connection.max_megabytes", ours=True, only_for=_API),
    Key("MaxSeconds", SHARED, kinds.LIMIT, "A load is refused if it reads for longer than this.", shapes=NOTHING,
        field="connection.max_seconds", ours=True, only_for=_API),
)
# fmt: on
