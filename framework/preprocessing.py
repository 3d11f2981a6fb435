"""The C preprocessor, for where no compiler will show what it has made of a text. It is slow to import."""

from collections.abc import Iterable
from typing import Any

from pcpp import Preprocessor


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
