"""Stand-ins for three aggregators of crowd-kit 1.4, so that switching costs one import.

    from jaxds.compat import DawidSkene

They give crowd-kit's results, and so have none of the safeguards of `jaxds.fit`. They need pandas.
"""

from jaxds.report.frames import optional

optional("pandas", "jaxds.compat")

from jaxds.compat.dawid_skene import DawidSkene, OneCoinDawidSkene  # noqa: E402
from jaxds.compat.majority import MajorityVote  # noqa: E402

__all__ = ["DawidSkene", "MajorityVote", "OneCoinDawidSkene"]
