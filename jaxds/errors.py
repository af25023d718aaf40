"""What jaxds raises and warns with."""

from jaxds._numerics import memory


class InputError(ValueError):
    """A mistake that the user can mend. The message names the cause and the place."""


class NotApplicableError(InputError):
    """The data is sound, but this method cannot fit it."""


class TooLargeError(NotApplicableError):
    """The method would need more memory than there is. Raised before allocating it."""


class JaxdsWarning(UserWarning):
    """A reason to doubt a result."""


def require_memory(needed: float, cause: str, remedy: str) -> None:
    """Refuse before allocating so many bytes. `cause` says what needs them, in the plural."""
    if needed > (limit := memory.memory_limit()):
        raise TooLargeError(
            f"{cause} need about {needed / 1e9:,.1f} GB of memory where there are "
            f"{limit / 1e9:,.1f} GB. {remedy}"
        )
