"""The apostrophe that keeps a name as text in a CSV file that a person opens in a spreadsheet."""

import re
from collections.abc import Sequence
from typing import Any

from jaxds.data import PackedNames

# Text that a spreadsheet runs. A negative number is none.
FORMULA = r"^(\s*[=+@]|\s*-([^\d.]|.*[^\d.]|.*\n)|[\t\r])"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(r?uary|ch|il|e|y|ust|ember|ober)?"
# That, and text that it saves differently: 007, 1e5, a long number, true, 1.10, 3-4 and Mar-1.
CHANGED = (
    rf"(?i){FORMULA}|^(-?0\d+|-?\d{{12,}}|[\d.]+e[+-]?\d+|true|false)$"
    r"|^-?(\d+-|\d*[\s.,:/%$€£()])[\d\s.,:/%$€£()-]*$"
    rf"|^(\d+[ /-]?{_MONTH}([ /-]?\d+)?|{_MONTH}[ /-]?\d+)$"
)


def guarded_names(names: Sequence[Any]) -> dict[str, str]:
    """Those of these names that look guarded, each with the name that it stands for."""
    if isinstance(names, PackedNames):
        names = names.column.filter(names.column.str.starts_with("'")).to_list()
    texts = {x: x[1:].lstrip(" ") for x in names if isinstance(x, str) and x.startswith("'")}
    return {name: text for name, text in texts.items() if re.search(CHANGED, text)}
