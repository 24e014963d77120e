"""`treadle trim`."""

import time

import click

from treadle.bus import open_bus
from treadle.cli.options import bus_options, run
from treadle.core.values.quantities import Invalid, duration_ms, instant_in_words


@click.command()
@bus_options
@click.option("--keep", metavar="DURATION", help="Keep at least this much of the past, such as 30d.")
@click.option("--dry-run", is_flag=True, help="Say what would be deleted, and delete nothing.")
def trim(bus_url: str, cluster: str, keep: str | None, dry_run: bool) -> None:
    """Delete the journal before the older of the last two good snapshots.

    What is deleted can no longer be replayed, and an audit store that is rebuilt will lack it.
    """
    from treadle.journal.trim import trim
    from treadle.projection import open_store
    from treadle.projection.database import store_path

    try:
        before_ms = None if keep is None else int(time.time() * 1000) - duration_ms(keep, "--keep")
    except Invalid as error:
        raise click.UsageError(str(error)) from None

    async def main() -> str:
        async with open_bus(bus_url, cluster) as bus:
            if not dry_run and store_path(bus).exists():  # What the store has not read yet would be lost to it.
                async with open_store(bus) as store:
                    await store.catch_up()
            kept = await trim(bus, before_ms=before_ms, dry_run=dry_run)
        when = instant_in_words(kept.time_ms)
        return f"{'would delete' if dry_run else 'deleted'} the journal up to entry {kept.sequence}, of {when}"

    click.echo(run(main()))
