"""The C preprocessor, for where no compiler will show what it has made of a text. It is slow to import."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from pcpp import Preprocessor

_TOKEN = re.compile(r"\w+|->|\S")


class _Quiet(Preprocessor):  # type: ignore[misc]
    """It is given only text that a compiler has accepted."""

    def on_error(self, file: str, line: int, message: str) -> None:
        pass

    def on_directive_unknown(self, *directive: Any) -> bool:
        return True  # drop it


def preprocessed(text: str, macros: Iterable[str]) -> list[str]:
    """Its tokens. Each macro is written as it would be after `#define`."""
    preprocessor = _Quiet()
    for macro in macros:
        preprocessor.define(macro)
    preprocessor.parse(text)
    return [token.value for token in iter(preprocessor.token, None) if token.value.strip()]


class _Macros(dict[str, Any]):
    """The preprocessor fetches a macro when it meets its name."""

    fetched: set[str]

    def __getitem__(self, name: str) -> Any:
        self.fetched.add(name)
        return super().__getitem__(name)


class Expander:
    """Expands these macros in any piece of code. `used` has the names of those that it has met."""

    def __init__(self, macros: Sequence[str]) -> None:
        self.used: set[str] = set()
        self._macros = _Macros()
        if macros:
            self._preprocessor = _Quiet()
            for macro in macros:
                self._preprocessor.define(macro)
            self._macros.update(self._preprocessor.macros)
            self._preprocessor.macros = self._macros

    def expand(self, code: str, *, is_use: bool = True) -> list[str]:
        """Its tokens."""
        tokens: list[str] = _TOKEN.findall(code)
        if self._macros.keys().isdisjoint(tokens):
            return tokens
        self._macros.fetched = self.used if is_use else set()
        expanded = self._preprocessor.expand_macros(self._preprocessor.tokenize(code))
        return list(_TOKEN.findall("".join(str(token.value) for token in expanded)))
