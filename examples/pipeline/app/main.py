"""A stream that hands each frame to a detector, and what that finds to a tracker."""

from typing import Any

from ray import serve
from ray.serve.handle import DeploymentHandle
from starlette.requests import Request
from vision import Point, Tracks, bright_spots


@serve.deployment
class Detector:
    def __call__(self, frame: list[list[int]]) -> list[Point]:
        return bright_spots(frame)


@serve.deployment
class Tracker:
    def __init__(self) -> None:
        self.cameras: dict[str, Tracks] = {}

    def __call__(self, camera: str, spots: list[Point]) -> dict[int, Point]:
        return self.cameras.setdefault(camera, Tracks()).follow(spots)


@serve.deployment
class Stream:
    def __init__(self, detector: DeploymentHandle, tracker: DeploymentHandle) -> None:
        self.detector, self.tracker = detector, tracker

    async def __call__(self, request: Request) -> dict[str, Any]:
        sent = await request.json()
        spots = self.detector.remote(sent["frame"])
        return {"tracks": await self.tracker.remote(sent["camera"], spots)}


app = Stream.bind(Detector.bind(), Tracker.bind())
