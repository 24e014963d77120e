"""The data folder. Whoever can write the bus file in it can run commands, so only its owner may enter."""

import os
import stat
from pathlib import Path

import platformdirs

from treadle.errors import TreadleError


def home() -> Path:
    """`TREADLE_HOME`, else the user's data folder; made if it is missing."""
    path = Path(os.environ.get("TREADLE_HOME") or platformdirs.user_data_dir("treadle")).expanduser().absolute()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
        # Closing a folder such as /tmp would lock everybody else out of it.
        if status.st_uid != os.geteuid() or status.st_mode & stat.S_ISVTX:
            raise TreadleError(f"{path}: the data folder is shared or another user's; set TREADLE_HOME to your own")
        if status.st_mode & 0o077:
            path.chmod(0o700)
    except OSError as error:
        raise TreadleError(f"{path}: cannot be the data folder ({error.strerror}); set TREADLE_HOME") from None
    return path
