"""The headings under which `--help` lists the options."""

import click

_OWN = "Options"  # those of one command, which no other heading has
_SECTIONS = {
    "Selecting cases": "mode filter exclude filter-id case set pairwise shard last-failed list-tests pythonpath",
    "Devices and data": "device require-backend seed seeds",
    "Harsher checks": "sanitize stress under",
    "Running": "jobs threads timeout retries resume stop-on-error throw-errors scheduler",
    "Measuring": "instruments iterations configure-only delay",
    "What fails a run": "baseline strict max-skipped",
    "Main output": "log-level log-format log-file pretty-console color-output rerun-cmd",
    "Results and reports": "results label json-file junit-file html-file pretty-file dump-dir",
}
_HEADING_OF = {f"--{name}": heading for heading, names in _SECTIONS.items() for name in names.split()}


def write_options(ctx: click.Context, formatter: click.HelpFormatter) -> None:
    rows: dict[str, list[tuple[str, str]]] = {heading: [] for heading in (_OWN, *_SECTIONS)}
    for option in ctx.command.get_params(ctx):
        if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
            rows[_HEADING_OF.get(option.opts[0], _OWN)].append(row)
    for heading, of_section in rows.items():
        if of_section:
            with formatter.section(heading):
                formatter.write_dl(of_section)
