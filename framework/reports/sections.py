"""A part of a report that the console and the page both show, such as a comparison."""

from dataclasses import dataclass

from .screen import Screen

_SHOWN = 20
_STYLES = {"bad": "bold red", "good": "bold green", "other": "bold yellow"}


@dataclass(frozen=True)
class Listing:
    title: str
    tone: str
    entries: list[tuple[str, str]]  # a case, and what there is to say of it


@dataclass(frozen=True)
class Section:
    warnings: list[str]
    listings: list[Listing]
    notes: list[str]


def print_section(screen: Screen, section: Section) -> None:
    screen.line()
    for warning in section.warnings:
        screen.line(f"Warning: {warning[0].lower()}{warning[1:]}", "yellow")
    for listing in section.listings:
        screen.line(f"{listing.title}: {len(listing.entries)}", _STYLES[listing.tone])
        for name, text in listing.entries[:_SHOWN]:
            screen.line(f"{name}: {text}" if text else name, indent=2)
        if len(listing.entries) > _SHOWN:
            screen.line("...", indent=2)
    for note in section.notes:
        screen.line(note)
