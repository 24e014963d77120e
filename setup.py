"""Compiles the hot modules with mypyc, from the same source. Without a C compiler they stay interpreted.

An editable install is never compiled, as a compiled module would hide every later edit. Nor is one made with
TREADLE_INTERPRETED=1.
"""

import os
import re
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

HOT = [
    *(f"core/{name}.py" for name in ("apply", "decide", "partial", "run", "snapshot", "state")),
    *(f"core/{name}/*.py" for name in ("values", "books", "folding", "search", "policy", "plan")),
    *(f"replay/{name}.py" for name in ("eventfile", "simulator", "tally", "curves")),
    *(f"projection/{name}.py" for name in ("recorder", "rows", "past", "stirs")),
]
# msgspec reads a struct's annotations when the class is made, and compiling loses them.
DEFINES_STRUCTS = re.compile(r"^class \w+\(\s*(\w*Record|Fact|(msgspec\.)?Struct)\b", re.MULTILINE)


class BuildAllOrNothing(build_ext):
    def run(self):
        try:
            super().run()
        except (CCompilerError, ExecError, PlatformError) as error:
            print(f"treadle: the core stays interpreted, as it could not be compiled: {error}", file=sys.stderr)
            for output in self.get_outputs():
                Path(output).unlink(missing_ok=True)
            self.extensions.clear()


def extensions():
    if os.environ.get("TREADLE_INTERPRETED") or not {"bdist_wheel", "build_ext"} & set(sys.argv):
        return []
    from mypyc.build import mypycify

    paths = sorted(path for pattern in HOT for path in Path("services/treadle").glob(pattern))
    hot = [str(path) for path in paths if path.name != "__init__.py" and not DEFINES_STRUCTS.search(path.read_text())]
    os.environ["MYPYPATH"] = os.pathsep.join(["services", "schemas"])
    arguments = ["--config-file=", "--follow-imports=silent", "--ignore-missing-imports", *hot]
    return mypycify(arguments, opt_level="1", debug_level="0", group_name="treadle.compiled")


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildAllOrNothing})
