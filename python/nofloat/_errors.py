"""The exceptions. Each message is the line that the program would print."""


class Error(Exception):
    """The base of the others, and a failure of the program that `fetch` or `Server` runs."""


class ArgumentError(Error, ValueError):
    """An option, a prompt, a grammar or a schema is refused, or the model cannot do what was asked."""


class ModelError(Error):
    """The file is damaged, or needs something that nofloat lacks."""


class RangeError(Error, ArithmeticError):
    """A value left its fixed-point range. The message names the position, the layer and the step."""


class ResourceError(Error, OSError):
    """The system gave no file, memory or thread."""
