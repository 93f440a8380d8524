"""Write the sample's dbt files from its metadata, and the tables of docs/reference from the keys and the commands."""

import os
from pathlib import Path

import click
from reference_pages import stale_pages

from easyfabric.cli.project import generate

ROOT = Path(__file__).resolve().parent.parent


@click.command(help=__doc__)
@click.option("--check", is_flag=True, help="Write nothing, and fail if a committed file is out of date.")
@click.pass_context
def main(context: click.Context, check: bool) -> None:
    pages = stale_pages(ROOT / "docs/reference")
    if check and pages:
        raise click.ClickException(f"Out of date: {', '.join(map(str, pages))}. Run `python scripts/generate.py`.")
    for page, text in pages.items():
        page.write_text(text, encoding="utf-8", newline="\n")
    os.environ["EASYFABRIC_PROJECT"] = str(ROOT)
    context.invoke(generate, check=check)


if __name__ == "__main__":
    main()
