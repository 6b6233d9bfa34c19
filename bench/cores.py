"""Builds each core in docs/core.md, and counts its pixels per cycle in simulation.

With no argument it builds every row, in about three hours. With row numbers it rebuilds only those.
It writes the table once build/cores holds every row.
"""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bench import ROOT
from bench.tables import publish_table
from lbpscan.descriptors import parse_descriptor
from lbpscan.device.core_config import CoreConfig
from lbpscan.device.detector.config import DetectorConfig
from lbpscan.device.selftest import SelfTestConfig, generate_prbs31, make_max_capacity_extractor
from lbpscan.engines.golden_detector import compute_golden_records
from lbpscan.engines.selftest import (
    make_test_options,
    make_test_parameters,
    run_selftest,
    verify_self_test,
)
from lbpscan.network.network import Network
from lbpscan_sim.device import SimulatedDevice
from testbench.detector import DetectorBench

OUTPUT_DIRECTORY = ROOT / "build" / "cores"
ICNLP = "--descriptor icnlp:S/M/C:8,3"
FRAME_LIMIT = "--max-width 256 --max-height 256"
BUILDS = (
    f"--board ecpix5-85f {ICNLP} --lanes 16 --clock 156.25 --seed 2 --reroute",
    f"--board ecpix5-85f --lanes 16 --clock 151.1 --reroute {FRAME_LIMIT}",
    f"--board ecpix5-85f {ICNLP} --lanes 8 --clock 125",
    "--board ecpix5-85f --descriptor tiles --lanes 4 --clock 125 --seed 2",
    f"--board ulx3s-85f {ICNLP} --lanes 16 --clock 70",
    f"--board icebreaker {ICNLP}",
    "--board ecpix5-85f --descriptor detector --lanes 2 --clock 150 --reroute",
    "--board ecpix5-85f --descriptor detector:small --lanes 4 --clock 133.3 --reroute",
    "--board ecpix5-85f --descriptor detector --link udp --clock 125",
    "--board ecpix5-85f --descriptor detector --camera gige --clock 125",
    "--board ulx3s-85f --descriptor detector --clock 75",
)
STRIP_LINES = 4096
GIGABIT_UDP_MB_PER_SECOND = 119.6
HEADER = (
    *("Row", "Board", "Descriptor", "Line", "Lanes", "LUTs", "RAM", "DSP", "Clock (Fmax), MHz"),
    *("Pixels per cycle", "Core, Mpx/s", "Link, MB/s", "Latency"),
)


def build_bitstream(options: str, output_directory: Path) -> dict[str, Any]:
    command = [Path(sys.executable).with_name("lbpscan"), "build", *options.split()]
    process = subprocess.run(
        [*command, "-o", output_directory, "--json"], stdout=subprocess.PIPE, check=True
    )
    return dict(json.loads(process.stdout))


def measure_core(report: dict[str, Any]) -> dict[str, float]:
    """Return the sustained rate, and the cycles from one region's last pixel to its last word."""
    fields = ("lanes", "max_width", "max_height", "label_capacity")
    config = CoreConfig(parse_descriptor(report["descriptor"]), *(report[name] for name in fields))
    standard, extractor = SelfTestConfig.make_standard(config), make_max_capacity_extractor(config)
    single_region = SelfTestConfig(1, config.descriptor.tile or standard.height, standard.width)
    with SimulatedDevice(shape=config) as device:
        sustained = run_selftest(device, extractor)
        response = device.request_self_test(
            extractor, single_region.height, single_region.width, single_region.frames
        )
    single_result = verify_self_test(config, extractor, single_region, response)
    if not (sustained.passed and single_result.passed):
        raise SystemExit(f"{config} fails its self-test")
    return {
        "pixels_per_cycle": sustained.pixels / sustained.cycles,
        "latency": single_result.cycles - single_result.pixels // config.lanes,
    }


@cache
def measure_detector(config: DetectorConfig) -> dict[str, float]:
    """Return the rate over one strip, until its last word, and the reject pin's delay in lines."""
    network, bench = make_test_parameters(config), DetectorBench(config)
    assert isinstance(network, Network)
    options = make_test_options(network)
    strip = generate_prbs31(STRIP_LINES * config.max_width).reshape(STRIP_LINES, -1)
    bench.queue_settings(*config.build_settings(network), *options.build_settings())
    bench.run_commands()
    bench.queue_frame(strip)
    words = bench.run_commands().words
    expected = np.concatenate(compute_golden_records(config, network, options, strip))
    if not np.array_equal(words["word"], expected):
        raise SystemExit(f"{config} differs from the golden model")
    return {
        "pixels_per_cycle": strip.size / (int(words["cycle"][-1]) + 1),
        "latency_lines": config.reject_delay_lines,
    }


def measure_build(report: dict[str, Any]) -> dict[str, float]:
    if "max_classes" not in report:
        return measure_core(report)
    fields = (report[name] for name in ("max_classes", "lanes", "max_width"))
    return measure_detector(DetectorConfig(report["descriptor"].split(":")[1], *fields))


def format_row(number: int, core: dict[str, Any]) -> list[object]:
    clock, rate = core["clock_mhz"], core["pixels_per_cycle"]
    link_rate = core["baud"] / 10e6 if "baud" in core else GIGABIT_UDP_MB_PER_SECOND
    return [
        number,
        core["board"],
        f"`{core['descriptor']}`",
        *(f"{core[name]:,}" for name in ("max_width", "lanes", "luts", "brams", "dsps")),
        f"{clock:g} ({core['fmax_mhz']:.1f})",
        f"{rate:.2f}",
        f"**{clock * rate:,.{0 if clock * rate > 100 else 1}f}**",
        f"{link_rate:g}",
        f"{core['latency'] / clock:,.1f} µs"
        if "latency" in core
        else f"{core['latency_lines']} lines",
    ]


def main() -> None:
    report_paths = {
        number: OUTPUT_DIRECTORY / f"{number}.json" for number in range(1, len(BUILDS) + 1)
    }
    for number in list(map(int, sys.argv[1:])) or report_paths:
        report = build_bitstream(BUILDS[number - 1], OUTPUT_DIRECTORY / str(number))
        report_paths[number].write_text(json.dumps(report | measure_build(report)))
    if all(path.exists() for path in report_paths.values()):
        rows = [
            format_row(number, json.loads(path.read_text()))
            for number, path in report_paths.items()
        ]
        publish_table("core.md", "cores", HEADER, rows)
        commands = [(n, f"`lbpscan build {options}`") for n, options in enumerate(BUILDS, start=1)]
        publish_table("core.md", "commands", ("Row", "Command"), commands)


if __name__ == "__main__":
    main()
