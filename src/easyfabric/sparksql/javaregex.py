"""Java's regular expressions, which Spark uses, in the syntax of RE2, which DuckDB uses."""

import re
from dataclasses import dataclass

from easyfabric.sparksql.contract import TranslationError, unsupported

LINE_ENDS = r"\n\r\x{85}\x{2028}\x{2029}"
_SPACE = r"\t-\r "
_BLANK = r" \t\xa0\x{1680}\x{180e}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}"
# The inside of a character class, for each escape that stands for one.
_CLASSES = {
    "d": r"\d",
    "D": r"\D",
    "w": r"\w",
    "W": r"\W",
    "s": _SPACE,
    "S": r"\x00-\x08\x0e-\x1f!-\x{10ffff}",
    "h": _BLANK,
}
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
_POSIX = (
    "Lower",
    "Upper",
    "ASCII",
    "Alpha",
    "Digit",
    "Alnum",
    "Punct",
    "Graph",
    "Print",
    "Blank",
    "Cntrl",
    "XDigit",
    "Space",
)
_UNICODE_CLASS = re.compile(
    "(?:Is)?(?:L[ultmo]?|M[nce]?|N[dlo]?|P[cdseifo]?|S[mcko]?|Z[slp]?|C[cfo])"
    "|Is(?:Latin|Greek|Cyrillic|Arabic|Hebrew|Thai|Han|Hiragana|Katakana|Hangul)"
)
_QUANTIFIER = re.compile(r"(?:[*+?]|\{(\d+)(?:,(\d*))?\})([?+]?)")


@dataclass(frozen=True)
class Regex:
    """A translated pattern. It matches `body` between `behind` and `ahead`, and only `body` has groups."""

    body: str
    groups: int
    behind: str
    ahead: str
    matches_empty: bool
    anchored: bool
    # Matches the text on which RE2 and Java may disagree.
    unsafe: str


def translate_regex(pattern: str) -> Regex:
    return RegexParser(pattern).read()


class RegexParser:
    backtracks = False

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.at = self.groups = 0
        self.ignore_case = self.dot_all = self.multiline = False
        self.unsafe: dict[str, None] = {}
        self.behind = self.ahead = ""

    def read(self) -> Regex:
        if flags := self._take(r"\(\?([ism]+)\)"):
            self.ignore_case, self.dot_all, self.multiline = (flag in flags[1] for flag in "ism")
        anchored = self.pattern.startswith(("^", r"\A"), self.at) and not self.multiline
        branches = self._branches(top=True)
        if self.at < len(self.pattern):
            raise self._invalid("a ) has no (")
        if len(branches) > 1 and (self.behind or self.ahead):
            raise self._refused("A lookaround beside |")
        body = "|".join(text for text, _ in branches)
        empty = any(can_be_empty for _, can_be_empty in branches)
        return Regex(
            body, self.groups, self.behind, self.ahead, empty, anchored and len(branches) == 1, "|".join(self.unsafe)
        )

    def _invalid(self, cause: str) -> TranslationError:
        return TranslationError(f"The regular expression '{self.pattern}' is not valid: {cause}. Correct it.")

    def _refused(self, what: str) -> TranslationError:
        return unsupported(f"{what} in the regular expression '{self.pattern}'")

    def _take(self, shape: str | re.Pattern[str]) -> re.Match[str] | None:
        found = re.compile(shape).match(self.pattern, self.at)
        self.at = found.end() if found else self.at
        return found

    def _branches(self, top: bool = False) -> list[tuple[str, bool]]:
        branches = [self._sequence(top)]
        while self._take(r"\|"):
            branches.append(self._sequence(top))
        return branches

    def _sequence(self, top: bool) -> tuple[str, bool]:
        text, empty = "", True
        while self.at < len(self.pattern) and self.pattern[self.at] not in "|)":
            if look := self._take(r"\(\?(<?)([=!])"):
                allowed = top and not (look[1] and (text or self.behind))
                text += self._lookaround(bool(look[1]), look[2] == "!", allowed)
                continue
            if end := self._take(r"\$|\\Z"):
                text += self._line_end(end[0], text)
                continue
            groups = self.groups
            atom, can_be_empty = self._atom()
            if repeat := self._take(_QUANTIFIER):
                low, high = int(repeat[1] or repeat[0][0] == "+"), int(repeat[2] or repeat[1] or 1)
                if (
                    (repeat[3] == "+" and not self.backtracks)
                    or max(low, high) > 1000
                    or (can_be_empty and groups < self.groups and repeat[0] != "?")
                ):
                    raise self._refused(f"The repetition {repeat[0]}")
                if high < low:
                    raise self._invalid(f"{repeat[0]} is not a range")
                atom, can_be_empty = atom + repeat[0], can_be_empty or not low
            text, empty = text + atom, empty and can_be_empty
        return text, empty

    def _line_end(self, mark: str, before: str) -> str:
        # Java's $ also matches before a last line end, unless a greedy \s has taken it.
        taken = before.endswith((f"[{_SPACE}]+", f"[{_SPACE}]*"))
        self.unsafe[r"[\x{85}\x{2028}\x{2029}]\z" if taken else rf"[{LINE_ENDS}]\z"] = None
        return self._anchor("$")

    def _anchor(self, mark: str) -> str:
        if self.multiline:
            self.unsafe[f"[{LINE_ENDS}]"] = None
        return mark

    def _lookaround(self, behind: bool, negative: bool, allowed: bool) -> str:
        """Translate a lookaround at either end of the pattern into context that is matched but not returned.

        RE2 has no lookarounds.
        """
        groups, start = self.groups, self.at
        branches = self._branches()
        source, inner = self.pattern[start : self.at], "|".join(text for text, _ in branches)
        if not self._take(r"\)"):
            raise self._invalid("a ( has no )")
        varies = len(branches) > 1 or re.search(r"[*+?|]|\{\d+,", re.sub(r"\\.|\[[^\]]*\]", "", source))
        if not allowed or groups < self.groups or (varies if behind else self.at < len(self.pattern)):
            raise self._refused("This lookaround")
        if negative:
            single = re.fullmatch(r"\[(\^?)([^\]]+)\]|(\w|\\x\{\w+\})", inner)
            if inner != "$" and not single:
                raise self._refused("A negative lookaround of more than one character")
            other = f"[{'' if single[1] else '^'}{single[2] or single[3]}]" if single else ""
            inner = f"{'^' if behind else '$'}|{other}" if other else "(?s:.)"
        self.behind, self.ahead = (inner, self.ahead) if behind else (self.behind, inner)
        return ""

    def _atom(self) -> tuple[str, bool]:
        if opening := self._take(r"\((?:\?:|\?<[A-Za-z][A-Za-z0-9]*>|(?!\?))"):
            self.groups += opening[0] != "(?:"
            branches = self._branches()
            if not self._take(r"\)"):
                raise self._invalid("a ( has no )")
            inner = "|".join(text for text, _ in branches)
            return f"({'?:' if opening[0] == '(?:' else ''}{inner})", any(empty for _, empty in branches)
        if self._take(r"\(\?"):
            raise self._refused("This kind of group")
        if self._take(r"[*+?{]"):
            raise self._invalid(f"{self.pattern[self.at - 1]} has nothing to repeat")
        if self._take(r"\^"):
            return self._anchor("^"), True
        if edge := self._take(r"\\[AzbB]"):
            if edge[0][1] in "bB":
                self.unsafe[r"[^\PL\x00-\x7f]|[^\PN\x00-\x7f]|\pM"] = None
            return edge[0], True
        if self._take(r"\."):
            return "(?s:.)" if self.dot_all else f"[^{LINE_ENDS}]", False
        if quoted := self._take(r"(?s)\\Q(.+?)(?:\\E(?![*+?{])|\Z)"):
            if r"\E" in quoted[1]:
                raise self._refused("A repeated quotation")
            return "".join(map(self._literal, quoted[1])), False
        if self._take(r"\["):
            return self._class(), False
        if named := self._named_class():
            return f"[{named}]", False
        return self._literal(self._character()), False

    def _literal(self, char: str) -> str:
        return (
            f"[{char}{char.swapcase()}]" if self.ignore_case and char.isascii() and char.isalpha() else _spelled(char)
        )

    def _named_class(self) -> str | None:
        if found := self._take(r"\\([dDwWsSh])"):
            return _CLASSES[found[1]]
        if not (found := self._take(r"\\([pP])(?:\{(\w+)\}|(\w))")):
            return None
        name = found[2] or found[3]
        if not (self.ignore_case and name.removeprefix("Is") in ("Lower", "Upper", "Lu", "Ll", "Lt")):
            if name in _POSIX:
                return f"[:{'^' if found[1] == 'P' else ''}{name.lower()}:]"
            # Java's C includes unassigned characters, which RE2 leaves out.
            if _UNICODE_CLASS.fullmatch(name) or (self.backtracks and name in ("C", "IsC")):
                return rf"\{found[1]}{{{name.removeprefix('Is')}}}"
        raise self._refused(found[0])

    def _character(self) -> str:
        if code := self._take(r"\\(?:x([0-9a-fA-F]{2})|u((?![dD][89a-fA-F])[0-9a-fA-F]{4})|x\{([0-9a-fA-F]{1,5})\})"):
            return chr(int(code[1] or code[2] or code[3], 16))
        if control := self._take(r"\\([tnrfae])"):
            return _CONTROLS[control[1]]
        if other := self._take(r"\\[A-Za-z0-9]"):
            raise self._refused(other[0])
        if found := self._take(r"(?s)\\(.)|([^\\])"):
            return found[1] or found[2]
        raise self._invalid("it ends too early")

    def _class(self) -> str:
        text = "^" if self._take(r"\^") else ""
        first = True
        while first or not self._take(r"\]"):
            first = False
            if not text.startswith("^") and self._take(r"\[(?!\^)"):
                text += self._class()[1:-1]
                continue
            if self._take(r"\[|&&"):
                raise self._refused("A negated or intersected class inside a class")
            if named := self._named_class():
                text += named
                continue
            low = high = self._character()
            if self._take(r"-(?![\]\[])"):
                high = self._character()
            if high < low:
                raise self._invalid(f"{low}-{high} is not a range")
            text += _spelled(low) if low == high else f"{_spelled(low)}-{_spelled(high)}"
            for start, end in (("a", "z"), ("A", "Z")) if self.ignore_case else ():
                if max(low, start) <= min(high, end):
                    text += f"{max(low, start).swapcase()}-{min(high, end).swapcase()}"
        return f"[{text}]"


def _spelled(char: str) -> str:
    if char.isalnum() or char in " _,;/#@=<>%!~'\"":
        return char
    return f"\\{char}" if char in ".*+?(){}|^$-" else f"\\x{{{ord(char):x}}}"
