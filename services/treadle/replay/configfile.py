"""A configuration file, read and checked as the scheduler would check it."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from treadle.core.values.quantities import Invalid
from treadle.core.values.settings import Settings
from treadle.errors import TreadleError
from treadle.files import File, name_of, read_toml, to_struct
from treadle_schemas.config import Config, QueueConfig


def read_config(path: File, *, allow_empty: bool = True) -> Config:
    """The configuration in a TOML file. Raises `TreadleError` if the scheduler would reject it."""
    table: dict[str, Any] = read_toml(path, dict)
    if not table and not allow_empty:
        fix = 'to return to the defaults, write one of them, such as node_timeout = "60s"'
        raise TreadleError(f"{name_of(path)}: it is empty; {fix}")
    if isinstance(table.get("queues"), dict):
        queues: dict[str, object] = {}
        for name, queue in _by_path(table["queues"], ""):
            if name in queues:
                raise TreadleError(f'{name_of(path)}: queue "{name}" has two tables; merge them')
            queues[name] = queue
        table["queues"] = queues
    config = to_struct(table, Config, path)
    try:
        Settings(config, 0)
    except Invalid as error:
        raise TreadleError(f"{name_of(path)}: {error}") from None
    return config


def _is_queue(key: str, value: object) -> bool:
    """Is this table a queue, and not a setting such as `max`, spelled rightly or wrongly?"""
    settings = QueueConfig.__struct_fields__
    if not isinstance(value, dict) or key in settings:
        return False
    return set(value) <= set(settings) or not get_close_matches(key, settings, 1, 0.75)


def _by_path(queues: dict[str, Any], prefix: str) -> Iterator[tuple[str, object]]:
    """TOML reads `[queues.prod.etl]` as a table in a table, where `[queues."prod.etl"]` was meant."""
    for name, queue in queues.items():
        if not isinstance(queue, dict):
            yield prefix + name, queue
            continue
        children = {k: v for k, v in queue.items() if _is_queue(k, v)}
        own = {key: value for key, value in queue.items() if key not in children}
        if own or not children:
            yield prefix + name, own
        yield from _by_path(children, f"{prefix}{name}.")
