"""Measures the highest loss-free rate from a simulated camera, and the cost of preprocessing.

The benchmark restarts itself in a network namespace, since opening a camera broadcasts. With
`--preprocessing`, it measures only the latter, in CPU time.
"""

import sys
import time
import timeit
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

import lbpscan
from bench.aravis import (
    URL,
    AravisCamera,
    find_missing_requirement,
    is_in_namespace,
    run_in_namespace,
)
from bench.line_rate import train_model
from bench.tables import publish_table
from lbpscan import synthetic
from lbpscan.acquisition.edges import EdgeTracker
from lbpscan.acquisition.monitor import FrameMonitor, measure_training_frame
from lbpscan.descriptors.descriptor import Frame

HEIGHT, WIDTH = 512, 2048
FRAME_RATES = 25, 50, 80, 113, 150, 200, 300  # gigabit Ethernet carries 113
RUN_SECONDS = 4
TIMED_PIXELS = 20_000_000
TIMING_REPEATS = 7

type Consumer = Callable[[Iterable[Frame | lbpscan.Gap]], Iterable[bool]]


def main() -> None:
    if not is_in_namespace():
        publish_preprocessing_costs()
        if "--preprocessing" in sys.argv:
            return
        sys.exit(find_missing_requirement() or run_in_namespace(["-m", "bench.camera"]).returncode)
    model = train_model()
    frames = [synthetic.strip(HEIGHT, WIDTH, seed, defects=5)[0] for seed in range(4)]
    list(model.inspect(frames, strip=True))  # compiles the kernels
    consumers: dict[str, Consumer] = {
        "Receiving alone": lambda items: (isinstance(item, lbpscan.Gap) for item in items),
        "Receiving and inspecting on the CPU": lambda items: (
            result.is_gap for result in model.inspect(items, strip=True)
        ),
    }
    rows = [
        [name, f"{find_max_rate(frames, consume):.0f} Mpx/s"] for name, consume in consumers.items()
    ]
    publish_table("camera.md", "rate", ["Host", "Highest rate with no loss"], rows)


def find_max_rate(frames: list[Frame], consume: Consumer) -> float:
    """Return the Mpx/s delivered at the last frame rate before one that loses or queues frames."""
    max_rate = 0.0
    for frame_rate in FRAME_RATES:
        features = {"Width": WIDTH, "Height": HEIGHT, "AcquisitionFrameRate": frame_rate}
        frame_count = RUN_SECONDS * frame_rate
        with (
            AravisCamera(frames) as camera,
            lbpscan.open_source(URL, features=features, max_frames=frame_count) as source,
        ):
            start_time = time.perf_counter()
            gap_count = sum(consume(source))
            seconds = time.perf_counter() - start_time
            backlog_fraction = camera.sent_count / frame_count - 1
        if gap_count or backlog_fraction > 0.05:
            break
        max_rate = max(max_rate, frame_count * HEIGHT * WIDTH / 1e6 / seconds)
        if seconds > 1.25 * RUN_SECONDS:  # the simulator has reached its own limit
            break
    return max_rate


def publish_preprocessing_costs() -> None:
    monitor = FrameMonitor(
        np.array([measure_training_frame(frame) for frame in synthetic.line()[0]])
    )
    rows = []
    for height, width in (1024, 4096), (192, 512):
        frame, _ = synthetic.strip(height, width)
        narrow_strip = frame.copy()
        margin = width // 16
        noise = np.random.default_rng(0).integers(75, 85, (height, margin))
        narrow_strip[:, :margin] = narrow_strip[:, -margin:] = noise
        flat_field = lbpscan.FlatField(np.full(width, 300), np.full(width, 4))
        stages = [
            partial(flat_field.apply, frame),
            partial(track_and_assess, monitor, frame),
            partial(track_and_assess, monitor, narrow_strip),
        ]
        rows.append(
            [f"{width}x{height}", *(f"{time_stage(stage, frame.size):.1f}" for stage in stages)]
        )
    header = ["Frame", "Flat field", "Edges and quality", "The same, replacing a background"]
    publish_table("camera.md", "preprocessing", header, rows)


def track_and_assess(monitor: FrameMonitor, frame: Frame) -> None:
    tracker, extent = EdgeTracker(frame.shape[1], monitor.is_learned_background), (0, len(frame))
    tracker.process_lines(frame, is_last=True)
    monitor.assess_frame(frame, tracker.get_surface(*extent), tracker.get_margins(*extent))


def time_stage(stage: Callable[[], object], pixel_count: int) -> float:
    """Return the lowest CPU time of `stage` over several repeats, in nanoseconds per pixel."""
    call_count = -(-TIMED_PIXELS // pixel_count)
    seconds = timeit.repeat(
        stage, timer=time.process_time, repeat=TIMING_REPEATS, number=call_count
    )
    return min(seconds) / call_count / pixel_count * 1e9


if __name__ == "__main__":
    main()
