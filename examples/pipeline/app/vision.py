"""Finding bright spots in a grey image, and following them from frame to frame."""

import itertools
import math

Point = tuple[int, int]
BRIGHT = 128
REACH = 3


def bright_spots(frame: list[list[int]]) -> list[Point]:
    return [(x, y) for y, row in enumerate(frame) for x, grey in enumerate(row) if grey >= BRIGHT]


class Tracks:
    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._places: dict[int, Point] = {}

    def follow(self, spots: list[Point]) -> dict[int, Point]:
        """Each spot continues the nearest track within reach, or begins one."""
        earlier, self._places = self._places, {}
        for spot in spots:
            distance, track = min(
                ((math.dist(spot, p), t) for t, p in earlier.items()), default=(math.inf, 0)
            )
            track = track if distance <= REACH else next(self._ids)
            earlier = {other: place for other, place in earlier.items() if other != track}
            self._places[track] = spot
        return self._places
