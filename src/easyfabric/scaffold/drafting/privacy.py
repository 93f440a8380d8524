"""Recognize secrets and personal data by a column's name, in English and in part in Dutch and German."""

import re

from easyfabric.metadata.datatypes import parse_type
from easyfabric.scaffold.drafting.words import words_of


def _ending(pattern: str) -> re.Pattern[str]:
    """A name's last words say what it holds: `password_changed_at` is a time, and `email_count` a number."""
    return re.compile(rf"(?:^| )(?:{pattern.replace(' ', ' ?')})$")


_SECRET = _ending(
    r"(\w*(pass word|passwd|pwd|pass phrase|pass code|wachtwoord|passwort|kennwort|secret|token)s?|pw|pin|t?otp|cv[vc]"
    r"|credentials?|(api|access|private|secret|encryption|signing|auth|session) key|(recovery|backup) codes?"
    r"|security (answer|stamp)|connection string)"
    r"( (hash|hashed|salt|digest|enc|encrypted|plain|text|value|key|code|md|sha|bcrypt|answer))*"
    r"|^(user )?pass|pass (hash|salt)|^(hash|salt)"
)
_NOT_SECRET = re.compile(
    r"^(is|has|use|uses|require|requires|must|num|max|min|total|top|trade) |(page|sync|delta|input|output) tokens?$"
)
_SENSITIVE = _ending(
    r"(ssn|bsn|burger service|social security|passport|paspoort|national (id|insurance)|drivers? licen[cs]e|iban"
    r"|bank account|credit card|card (?=n))( (number|no|nr|nummer))?|salary|salaris|gehalt|religion|ethnicity|diagnosis"
)
_RESTRICTED = _ending(
    r"(e mail|ip)( (address|adres|adresse))?|(first|last|middle|given|family|sur|full|maiden|nick|user|contact) name"
    r"|(voor|achter)naam|(vor|nach)name|(\w*phone|telefoon|telefon|mobile|mobiel|(tele)?fax)( (number|no|nr|nummer))?"
    r"|birth (date|day)|date of birth|dob|geboorte datum|geburts datum|gender|geslacht"
    r"|(?<!mac\s)(?<!web\s)address( line)?|adres|adresse|street( name)?|straat|stra(ss|ß)e|post(al)? code|zip code"
)
_PERSON = r"(customer|client|employee|staff|person|people|user|contact|patient|member|student|klant|medewerker)(s|en)?"
_PERSONS_NAME = _ending(rf"{_PERSON} (name|naam)")


def is_secret_name(name: str) -> bool:
    spaced = " ".join(words_of(name))
    return bool(_SECRET.search(spaced)) and not _NOT_SECRET.search(spaced)


def is_secret(name: str, data_type: str) -> bool:
    return is_secret_name(name) and parse_type(data_type).kind in ("string", "binary", "smallint", "int", "bigint")


def classification_of(name: str, data_type: str, table: str = "") -> str | None:
    spaced = " ".join(words_of(name))
    if parse_type(data_type).kind == "boolean":
        return None
    if is_secret(name, data_type) or _SENSITIVE.search(spaced):
        return "sensitive"
    is_personal = _RESTRICTED.search(spaced) or _PERSONS_NAME.search(" ".join([*words_of(table), spaced]))
    return "restricted" if is_personal else None
