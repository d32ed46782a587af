"""The package's exceptions."""


class Error(Exception):
    """The base of the exceptions below. As itself: a file asks for more than claes allows."""


class WrongKeyError(Error):
    """The key, password, context or header is wrong."""


class DamagedError(Error):
    """The file is cut or damaged, at `offset` in the sealed file."""

    offset = 0


class FormatError(Error):
    """The plaintext is authentic, but is not a safetensors file."""


class DeviceError(Error):
    """The GPU could not do the work, and the host could not or may not stand in."""


class FallbackWarning(RuntimeWarning):
    """The host decrypts and uploads, because the GPU cannot decrypt."""
