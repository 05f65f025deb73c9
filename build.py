"""Set up, build, test and serve onnxide. `python build.py --help` lists the commands."""

import sys
from pathlib import Path

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("onnxide needs Python 3.11 or newer")
    sys.path.insert(0, str(Path(__file__).resolve().parent / "pkg"))

    from onnxide_build.commands import main

    sys.exit(main(sys.argv[1:]))
