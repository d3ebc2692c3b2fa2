"""The error that bad input raises, and the wording of any error."""


class InputError(ValueError):
    """Input that cannot be used. The message says what is wrong, what was expected and what to do.

    The command line prints it without a traceback.

    Examples
    --------
    >>> import morphora as mo
    >>> try:
    ...     mo.read_image("absent.png")
    ... except mo.InputError as error:
    ...     print(error)
    absent.png does not exist. Check the path.
    """


def explained(error: Exception) -> str:
    """Say what went wrong, for a user who sees no traceback."""
    match error:
        case OSError(filename=str(name), strerror=str(cause)):
            return f"{name}: {cause}."
        case InputError() | OSError():
            return str(error)
        case MemoryError():
            return f"Out of memory ({error}). Use fewer --jobs, or --set a lower resolution."
    return f"Unexpected {type(error).__name__}: {error}"
