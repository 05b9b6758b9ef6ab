"""Remake the pictures of the worked examples by running their pages: python docs/make_pictures.py"""

import re
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

if __name__ == "__main__":
    docs = Path(__file__).resolve().parent
    # The examples also write models and reports, which do not belong in docs/.
    with TemporaryDirectory() as scratch, chdir(scratch):
        for page in sorted(docs.glob("example-*.md")):
            exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), {})
        for picture in Path(scratch).glob("*.png"):
            shutil.copy(picture, docs)
