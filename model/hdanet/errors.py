"""The errors that users meet. Other libraries' exceptions are translated into these at the boundary."""


class HDANetError(Exception):
    """`code` is stable, for programs. The message names the cause and is safe to show to the user."""

    code = "internal_error"


class ConfigurationError(HDANetError):
    """A setting, a checkpoint or the device is unusable: start-up stops."""

    code = "bad_configuration"


class UnusableModel(ConfigurationError):
    """A file in `HDANET_MODELS_DIR`, or one given to the command, holds no model that can be run."""

    code = "model_unavailable"


class UnusableGpu(ConfigurationError):
    """There is a GPU, but torch cannot use it, or it gives wrong results. Starting again would not help."""


class InputError(HDANetError):
    """The fault lies in the image or its options, so trying again cannot help."""

    code = "bad_input"


class InvalidOption(InputError):
    code = "invalid_option"


class NotAnImage(InputError):
    code = "not_an_image"


class UnreadFormat(NotAnImage):
    """A picture, but of a format or a layout that is not read."""

    def __init__(self, kind: str, advice: str) -> None:
        super().__init__(kind, advice)
        self.kind, self._advice = kind, advice

    def __str__(self) -> str:
        return f"The file is {self.kind}, which is not read. {self._advice}"


class DamagedImage(InputError):
    code = "damaged_image"


class TooManyBytes(InputError):
    code = "too_many_bytes"


class TooManyPixels(InputError):
    """Too many output pixels or frames."""

    code = "too_many_pixels"


class UnsuitableFormat(InputError):
    """The output format that was asked for cannot hold the result."""

    code = "unsuitable_format"


class OutOfMemory(HDANetError):
    """Even the smallest tile does not fit on the device."""

    code = "out_of_memory"


class DeviceLost(HDANetError):
    """The CUDA context is broken or hangs, and only a new process can use the GPU again."""

    code = "device_lost"


class InvalidWebhook(HDANetError):
    """A request that claims to come from the service, and cannot be trusted to."""

    code = "invalid_webhook"


def printable(name: object) -> str:
    """A name for a message, which cannot steer a terminal or break a line, whatever bytes it holds."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))
