"""[latitude, longitude] rows, and the mix-ups that would give wrong distances without a word."""

import math
import re
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import refuse
from .._inputs.points import Schema
from .._results import Array

LONGITUDE_WORDS = {"lon", "long", "lng", "longitude", "longitudes", "lons", "longs", "lngs"}
LATITUDE_WORDS = {"lat", "latitude", "latitudes", "lats"}


def _up_to_float32(angle: float) -> np.float64:
    """Pi rounds upwards in float32."""
    return np.float64(np.float32(angle))


class Sphere(NamedTuple):
    metric: str
    unit: str
    radius: float
    largest_latitude: np.float64
    largest_longitude: np.float64  # a larger one is likely to be in another unit

    def admitting(self, places: Array) -> "Sphere":
        """A stored tree opens whatever its longitudes are, and answers queries that are like them."""
        fits = not (np.abs(places[:, 1]) > self.largest_longitude).any()
        return self if fits else self._replace(largest_longitude=np.float64(np.inf))

    def require_schema(self, schema: Schema, name: str) -> None:
        if schema.unit and not schema.unit.startswith(self.unit[:3]):
            raise ValueError(f"{name} has the unit {schema.unit}, but {self._usage()}")
        first_column = schema.columns[0] if schema.columns else ""
        words = {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", first_column)}
        if words & LONGITUDE_WORDS and not words & LATITUDE_WORDS:
            raise ValueError(f"{name} starts with the column {first_column!r}, a longitude, but {self._usage()}")

    def require_angles(self, places: Array, name: str) -> None:
        too_large = np.abs(places) > (self.largest_latitude, self.largest_longitude)
        if too_large.any():
            angle = "latitude" if too_large[too_large.any(axis=1).argmax(), 0] else "longitude"
            refuse(name, f"has a {angle} that is out of range ({self._usage()})", too_large)

    def _usage(self) -> str:
        other = "earth" if self.metric == "haversine" else "haversine"
        return (
            f"metric={self.metric!r} takes [latitude, longitude] in {self.unit}; "
            f"for {SPHERES[other].unit}, use metric={other!r}"
        )


SPHERES = {
    "haversine": Sphere("haversine", "radians", 1.0, _up_to_float32(math.pi / 2), _up_to_float32(2 * math.pi)),
    "earth": Sphere("earth", "degrees", 6_371_008.8, np.float64(90), np.float64(np.inf)),  # the mean radius, in metres
}
