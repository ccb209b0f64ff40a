"""Frame times in a format's own unit."""


class Clock:
    """Carries rounding over to the next frame, so that 30 frames a second stay 30 in GIF's hundredths."""

    def __init__(self, unit_milliseconds: int, most: int) -> None:
        self._unit, self._most, self._owed = unit_milliseconds, most, 0.0

    def ticks(self, milliseconds: float) -> int:
        # Browsers slow a frame of 10 ms or less to 100 ms, so rounding must not take one down there.
        least = 10 // self._unit + 1 if milliseconds > 10 else 0
        exact = self._owed + milliseconds / self._unit
        self._owed = exact - round(exact)
        return min(max(round(exact), least), self._most)
