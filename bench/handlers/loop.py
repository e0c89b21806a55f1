"""Usage: python3 loop.py HANDLER INPUT OUTPUT"""

import json
import runpy
import sys
from pathlib import Path


def main(script: str, source: str, target: str) -> None:
    handler = runpy.run_path(script)["handler"]
    with Path(source).open(encoding="utf-8") as lines, Path(target).open("w") as output:
        for line in lines:
            output.write(json.dumps(handler(json.loads(line))) + "\n")


main(*sys.argv[1:])
