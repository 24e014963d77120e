"""Run the fault simulator on many seeds: `python -m tests.scheduler.sim --seeds 10000`."""

import logging
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor

import click

from tests.scheduler.sim.loop import now
from tests.scheduler.sim.seeds import simulate


def attempt(seed):
    logging.disable(logging.CRITICAL)
    try:
        simulate(seed)
    except Exception as error:
        return f"seed {seed}: {traceback.format_exception_only(error)[-1][:300].strip()}"


@click.command()
@click.option("--seeds", default=10_000, show_default=True, help="How many seeds to run.")
@click.option("--first", default=0, show_default=True, help="The first of them.")
@click.option("--jobs", type=int, help="Processes to use. Default: one for each core.")
@click.option("--show", type=int, help="Run this seed alone, with the schedulers' log.")
def main(seeds, first, jobs, show):
    if show is not None:
        logging.basicConfig(level=logging.INFO, format="%(virtual)8.3f %(message)s")
        logging.root.handlers[0].addFilter(lambda record: setattr(record, "virtual", now()) or True)
        simulate(show)
        return
    failed = 0
    with ProcessPoolExecutor(jobs) as pool:
        for done, failure in enumerate(pool.map(attempt, range(first, first + seeds), chunksize=10), 1):
            if failure:
                failed += 1
                click.echo(failure)
            if done % 250 == 0 or done == seeds:
                click.echo(f"{done:,} seeds, {failed} failed")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
