"""What the page suggests to run next, so that it works as it stands."""

import shlex
from collections.abc import Sequence

from jaxds.report.findings import Findings

_GOLD = 100  # tasks to have checked


def commands(found: Findings, typed: Sequence[str] | None) -> dict[str, str]:
    """`typed` is the fit's files and flags: empty if they cannot serve again, None in Python."""
    budget, gold = len(found.requests.task), min(_GOLD, int((~found.result.is_gold).sum()))
    if typed is None:
        return {
            "leaveOut": 'leave_out_flagged="spammer"',
            "queue": f"result.report.queue({budget})",
            "gold": f"result.report.draw_gold({gold})",
        }

    def line(command: str, flags: str) -> str:
        rest = f"{flags} {shlex.join(typed)}" if typed else "--help"
        return f"jaxds {command} {rest}".encode(errors="replace").decode()

    return {
        "leaveOut": line("fit", "--leave-out-flagged spammer --out without-spammers"),
        "queue": line("queue", f"--budget {budget} --out to-relabel"),
        "gold": line("queue", f"--draw-gold {gold} --out to-check"),
    }
