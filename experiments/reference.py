"""Write docs/reference.md from the docstrings of the public names.

python -m experiments.reference
"""

import inspect
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jaxds

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
PUBLIC = tomllib.loads(PAGE.with_name("public-names.toml").read_text("utf-8"))
_RETURNED = "Result", "Model", "Ranking"  # users do not construct these
_HEAD = """# Reference

The public functions and classes of `jaxds`. `python -m experiments.reference` makes this page from
their docstrings. [The tutorial](tutorial.md) is the introduction.
"""


def page() -> str:
    """An index, then each function and class with its public methods and properties."""
    found = {name: getattr(jaxds, name) for name in sorted(dir(jaxds), key=str.lower)}
    things = {name: thing for name, thing in found.items() if callable(thing)}
    things |= {f"parts.{name}": getattr(jaxds.parts, name) for name in jaxds.parts.__all__}
    things |= {f"baselines.{x}": getattr(jaxds.baselines, x) for x in dir(jaxds.baselines)}
    index = ", ".join(f"[`{name}`](#{name.lower().replace('.', '')})" for name in things)
    entries = (part for name, thing in things.items() for part in _entry(name, thing))
    return "\n".join([_HEAD, index + "\n", *entries])


def _entry(name: str, thing: Any) -> Iterator[str]:
    yield f"## {name}\n"
    is_class = inspect.isclass(thing)
    if not (is_class and issubclass(thing, Exception)) and name not in _RETURNED:
        yield f"```text\n{_call(name, thing)}\n```\n"
    yield _markdown(thing)
    listed = PUBLIC[name].split() if name in PUBLIC else vars(thing) if is_class else ()
    for member in listed:
        value = inspect.getattr_static(thing, member, None)
        is_method = inspect.isfunction(value) or isinstance(value, classmethod)
        is_field = member in getattr(thing, "_fields", ())
        if (
            not member.startswith("_")
            and not is_field
            and hasattr(value, "__get__")
            and value.__doc__
        ):
            title = _call(member, getattr(thing, member)) if is_method else member
            yield f"**`.{title}`** {_markdown(value)}"


def _call(name: str, function: Any) -> str:
    """The signature without its annotations."""
    signature = inspect.signature(function)
    plain = [
        x.replace(annotation=x.empty) for x in signature.parameters.values() if x.name != "self"
    ]
    return f"{name}{signature.replace(parameters=plain, return_annotation=signature.empty)}"


def _markdown(thing: Any) -> str:
    """A docstring, with its sections of arguments and of errors as lists."""

    def listed(section: re.Match[str]) -> str:
        items = re.sub(r"\n {8,}", " ", section[2])
        lead = "Raises " if section[1] == "Raises" else ""
        return re.sub(r"(?m)^ {4}(\w+):", rf"- {lead}`\1`:", items)

    text = inspect.cleandoc(thing.__doc__) + "\n"
    return re.sub(r"(?m)^(Args|Raises):\n((?: {4}.*\n)+)", listed, text)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
