"""The values of an API's `Auth.Type` and `Paging.Type`. Their code is in `sources/connections/api`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class AuthTraits:
    required_keys: tuple[str, ...]
    optional_keys: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class PagingTraits:
    required_keys: tuple[str, ...]
    optional_keys: tuple[str, ...]
    # Where the rows and their count are, unless JsonPath and Total say otherwise.
    rows_path: str | None
    total_path: str | None
    # The API takes OData's query options, so it can be asked for some rows and columns.
    speaks_odata: bool


AUTH_TYPES = {
    "bearer": AuthTraits(required_keys=("Token",), optional_keys=()),
    "basic": AuthTraits(required_keys=("User",), optional_keys=("Password",)),
    "header": AuthTraits(required_keys=("Name", "Value"), optional_keys=()),
    "oauth": AuthTraits(required_keys=("TokenUrl", "ClientId", "ClientSecret"), optional_keys=("Scope",)),
}


def _plain_paging(*required_keys: str, by_position: bool) -> PagingTraits:
    return PagingTraits(
        required_keys=required_keys,
        optional_keys=("Total", "SizeParameter", "Size", *(("Start",) if by_position else ())),
        rows_path=None,
        total_path=None,
        speaks_odata=False,
    )


PAGING_TYPES = {
    "odata": PagingTraits(
        required_keys=(),
        optional_keys=(),
        rows_path="$.value",
        total_path="$['@odata.count']",
        speaks_odata=True,
    ),
    "link": _plain_paging("Path", by_position=False),
    "header": _plain_paging(by_position=False),
    "token": _plain_paging("Path", "Parameter", by_position=False),
    "offset": _plain_paging("Parameter", by_position=True),
    "page": _plain_paging("Parameter", by_position=True),
    "none": _plain_paging(by_position=False),
}
