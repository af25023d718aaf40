"""What jaxds raises and warns with."""


class InputError(ValueError):
    """A mistake that the user can mend. The message names the cause and the place."""


class NotApplicableError(InputError):
    """The data is sound, but this method cannot fit it."""


class TooLargeError(NotApplicableError):
    """The method would need more memory than there is. Raised before allocating it."""


class JaxdsWarning(UserWarning):
    """A reason to doubt a result."""
