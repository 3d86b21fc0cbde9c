"""The exceptions for which Python has no built-in class."""


class Error(RuntimeError):
    """The base of the exceptions below, and itself any other failure of the library."""


class ClosedError(Error, ValueError):
    """The segment, object or message has been closed, before the call or during it."""


class SendClosedError(Error):
    """The queue or topic is closed for sending."""


class NoSpaceError(Error):
    """The segment, or the file system under it, is full."""


class MismatchError(Error):
    """The name belongs to another kind of object, or to an object of another type."""


class ExpiredError(Error):
    """The ack deadline has passed, and the message has gone back."""


class BusyError(Error):
    """Others are using what the call needs to itself, such as a subscriber's name."""


class CorruptError(Error):
    """The file is damaged, or is no segment."""


class VersionError(Error):
    """A later release made the segment or the object."""


class ForkError(Error):
    """The delivery, permit, subscription or iterator belongs to the process from which this one was forked."""


class DecodeError(Error, ValueError):
    """What is stored as JSON or as a pickle cannot be decoded. data has the bytes, so a pop does not lose them."""

    data = b""


class RangeError(OverflowError, ValueError):
    """An integer does not fit in 64 bits."""


class RunAgain(BaseException):
    """Ends a run of a transaction's function. It is no Exception, so that the function's handlers leave it alone."""
