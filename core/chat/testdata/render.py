"""Writes expected/NAME.json: what Jinja2 renders for each template and input, with the settings of transformers.

Run it with `python3 render.py` after changing a template or inputs.json. It needs the package jinja2.
"""

import json
from pathlib import Path
from typing import NoReturn

from jinja2.exceptions import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment


def raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def main() -> None:
    here = Path(__file__).parent
    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    inputs = json.loads((here / "inputs.json").read_text())
    for path in (here / "templates").glob("*.jinja"):
        template = environment.from_string(path.read_text())
        expected = {}
        for name, variables in inputs.items():
            try:
                expected[name] = {
                    "text": template.render(variables, raise_exception=raise_exception)
                }
            except TemplateError as error:
                expected[name] = {"raised": str(error)}
        (here / "expected" / f"{path.stem}.json").write_text(
            json.dumps(expected, ensure_ascii=False, indent=1) + "\n"
        )


if __name__ == "__main__":
    main()
