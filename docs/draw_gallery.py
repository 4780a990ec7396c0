"""Runs the gallery's examples, or only those that are named, and keeps their pictures."""

import re
import runpy
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

DOCS = Path(__file__).resolve().parent

for picture, example in re.findall(
    r"\((gallery/\S+)\).*\((\S+\.py)\)", (DOCS / "gallery.md").read_text()
):
    if Path(example).stem in (sys.argv[1:] or [Path(example).stem]):
        with TemporaryDirectory() as folder, chdir(folder):
            runpy.run_path(str(DOCS / example))
            with Image.open(Path(picture).name) as image:
                image.thumbnail((800, 600))
                image.convert("RGB").quantize(128).save(DOCS / picture, optimize=True)
