"""Run llama.cpp's converter on tiny models, whose vocabularies it would refuse.

Usage: python peer.py CONVERTER_FOLDER MODEL_FOLDER...
Each model's folder gets peer.gguf, without a vocabulary. It has an MTP head if
config.json names one.
"""

import importlib
import runpy
import sys
from pathlib import Path

MTP_KEYS = ["mtp_num_hidden_layers", "num_nextn_predict_layers"]


def main() -> None:
    converter, *folders = map(Path, sys.argv[1:])
    sys.path[:0] = [str(converter), str(converter / "gguf-py")]
    conversion = importlib.import_module("conversion")
    conversion.load_all_models()
    classes = [conversion.ModelBase]
    for model in classes:
        model.set_vocab = lambda _: None
        classes += model.__subclasses__()

    script = str(converter / "convert_hf_to_gguf.py")
    for folder in folders:
        config = (folder / "config.json").read_text()
        for model in classes:
            model.no_mtp = not any(key in config for key in MTP_KEYS)
        sys.argv = [script, str(folder), "--outtype", "f16"]
        sys.argv += ["--outfile", str(folder / "peer.gguf")]
        runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
