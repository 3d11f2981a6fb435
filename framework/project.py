"""`[tool.kerncheck]` in a project's pyproject.toml."""

import difflib
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import UsageError


@dataclass(frozen=True)
class Project:
    file: Path
    table: dict[str, Any]

    @classmethod
    def find(cls) -> "Project | None":
        """The nearest pyproject.toml that has the table, from the working folder upwards."""
        for folder in Path.cwd(), *Path.cwd().parents:
            if not (file := Path(os.path.relpath(folder / "pyproject.toml"))).is_file():
                continue
            try:
                content = tomllib.loads(file.read_text(encoding="utf-8-sig"))
            except (OSError, ValueError, RecursionError) as error:
                raise UsageError(f"Cannot read {file}: {error}. It should be valid TOML, in UTF-8.") from None
            if not isinstance(tools := content.get("tool", {}), dict):
                raise UsageError(f"{file}: tool should be a table. Start it with the line [tool.kerncheck].")
            table = tools.get("kerncheck")
            if slip := _misspelt_table(content):
                raise UsageError(f"{file}: kerncheck would not read [{slip}]. Write [tool.kerncheck].")
            if isinstance(table, dict):
                return cls(file, table)
            if table is not None:
                raise UsageError(f"{file}: tool.kerncheck should be a table. Start it with the line [tool.kerncheck].")
        return None

    def path(self, text: str) -> str:
        """A path in the file starts at the file's folder."""
        return os.path.normpath(self.file.parent / text)


def _misspelt_table(content: dict[str, Any]) -> str | None:
    """Passing over one would run the bundled suites in place of the project's, and they pass."""
    tables: dict[tuple[str, ...], Any] = {(name,): table for name, table in content.items() if isinstance(table, dict)}
    tables |= {(*outer, name): inner for outer, table in tables.items() for name, inner in table.items()}
    for names, table in tables.items():
        is_ours = (
            difflib.SequenceMatcher(None, names[-1].lower().removeprefix("tool").strip(" .:_-"), "kerncheck").ratio()
            > 0.85
        )
        is_tool = len(names) == 1 or difflib.get_close_matches(names[0].lower(), ["tool"], cutoff=0.7)
        if is_ours and is_tool and isinstance(table, dict) and names != ("tool", "kerncheck"):
            return ".".join(names)
    return None
