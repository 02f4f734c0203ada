"""Run llama.cpp's converter on tiny models, whose vocabularies it would refuse.

Usage: python peer.py CONVERTER_FOLDER MODEL_FOLDER...
Each model's folder gets peer.gguf, without a vocabulary or an MTP head.
"""

import importlib
import runpy
import sys
from pathlib import Path


def main() -> None:
    converter, *folders = map(Path, sys.argv[1:])
    sys.path[:0] = [str(converter), str(converter / "gguf-py")]
    conversion = importlib.import_module("conversion")
    conversion.load_all_models()
    classes = [conversion.ModelBase]
    while classes:
        model = classes.pop()
        model.set_vocab = lambda _: None
        model.no_mtp = True
        classes += model.__subclasses__()

    script = str(converter / "convert_hf_to_gguf.py")
    for folder in folders:
        sys.argv = [script, str(folder), "--outtype", "f16"]
        sys.argv += ["--outfile", str(folder / "peer.gguf")]
        runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
