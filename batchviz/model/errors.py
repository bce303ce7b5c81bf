"""The errors that users see. Each carries one sentence that names the cause and the way forward."""


class BatchvizError(Exception):
    """Base of every error that batchviz raises on purpose."""


class UnreadableError(BatchvizError):
    """The input is damaged, unknown, past a limit, or holds no batch."""


class SettingsError(BatchvizError, ValueError):
    """A setting is wrong in itself, or does not fit the batch."""
