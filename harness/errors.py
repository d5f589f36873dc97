"""The errors that users see."""


class HarnessError(Exception):
    """The job could not be done. The message names the cause, and the cure where there is one."""


class CorruptFile(HarnessError):
    """A stored baseline or capture is not what was written."""


class QueryError(HarnessError):
    """A question that could only be answered by accident, such as one with a misspelt op type."""


class NotIr(HarnessError):
    """The text as a whole is not IR, though it may hold some."""
