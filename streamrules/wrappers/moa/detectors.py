"""MOA's drift detectors behind River's interface."""

from typing import Any

from river import base

from streamrules.errors import InputError
from streamrules.pickling import picklable
from streamrules.wrappers.moa import java


@picklable
class MOADetector(base.DriftAndWarningDetector):
    """Any of MOA's change detectors, named as on its command line. It needs the extra `moa`.

    References
    ----------
    Bifet, Read, Pfahringer, Holmes and Žliobaitė, "CD-MOA: Change Detection Framework for Massive
    Online Analysis", 2013.

    Examples
    --------
    >>> detector = MOADetector("DDM -n 30")  # doctest: +SKIP
    >>> detector.update(0)  # doctest: +SKIP
    >>> detector.drift_detected  # doctest: +SKIP
    False
    """

    def __init__(self, command: str) -> None:
        super().__init__()
        self.command = command
        self._is_used = False
        self._detector = java.new_detector(str(command))

    def update(self, x: float) -> None:
        """Give the detector the next value, such as 1 for an error and 0 for none."""
        self._detector.input(float(x))
        self._drift_detected = bool(self._detector.getChange())
        self._warning_detected = bool(self._detector.getWarningZone())
        self._is_used = True

    def __getstate__(self) -> dict[str, Any]:
        if self._is_used:
            raise InputError("a MOA detector cannot be copied or pickled once it has been used")
        return {"command": self.command}

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        MOADetector.__init__(self, **arguments)

    def __str__(self) -> str:
        return f"moa:{self.command}"


class Relay(base.DriftDetector):
    """Stands for a detector within one of MOA's learners, so that its alarms are heard."""

    def update(self, x: float) -> None:
        self._drift_detected = bool(x)
