"""Make small models with the real exporters, and print where each is or why it cannot be made."""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "pkg"))

from tests.exports.catalogue import EXPORTS, make

parser = argparse.ArgumentParser(prog="python -m tests.exports", description=__doc__)
parser.add_argument("words", nargs="*", help="only names with all of these, such as: lfm2 int4")
words = parser.parse_args().words
chosen = [export for export in EXPORTS if all(word in str(export) for word in words)]
if not chosen:
    parser.error(f"no export is named so; they are {', '.join(map(str, EXPORTS))}")
make(chosen)
for export in chosen:
    print(f"{export}: {export.refusal() or export.path()}")
