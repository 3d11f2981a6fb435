"""`[tool.kerncheck]` in a project's pyproject.toml."""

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
                table = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {}).get("kerncheck")
            except (OSError, ValueError, AttributeError) as error:
                raise UsageError(f"Cannot read {file}: {error}. It should be valid TOML, in UTF-8.") from None
            if isinstance(table, dict):
                return cls(file, table)
            if table is not None:
                raise UsageError(f"{file}: tool.kerncheck should be a table. Start it with the line [tool.kerncheck].")
        return None

    def path(self, text: str) -> str:
        """A path in the file starts at the file's folder."""
        return os.path.normpath(self.file.parent / text)
