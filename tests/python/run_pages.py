"""Runs the Python blocks of some Markdown pages, each in a namespace of its own.

python run_pages.py PAGE ... [--first]
"""

import re
import sys
from pathlib import Path

if __name__ == "__main__":
    pages = [Path(word) for word in sys.argv[1:] if word != "--first"]
    ran = 0
    for page in pages:
        blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
        for number, block in enumerate(blocks[: 1 if "--first" in sys.argv else None], 1):
            code = compile(block, f"{page.name}, example {number}", "exec")
            exec(code, {"__name__": "__main__"})  # noqa: S102
            ran += 1
    assert ran, "the pages have no Python example"
