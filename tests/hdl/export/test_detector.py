"""The exported detector: its Verilog under cocotb and Verilator, its header, and the command."""

import pickle
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import lbpscan
from bench import ROOT
from lbpscan.device.detector.config import DetectorConfig
from lbpscan.device.detector.records import ROW_SUMMARY, ROW_TAG
from lbpscan.device.detector.registers import Options
from lbpscan.engines.golden_detector import compute_golden_records
from lbpscan.errors import InputError
from lbpscan_cli.main import main
from lbpscan_hdl.export import files
from lbpscan_hdl.export.files import export_core
from lbpscan_hdl.export.header import generate_header
from lbpscan_hdl.export.tables import DetectorModel, build_tables, format_hex_file
from tests.frames import make_random_frame
from tests.hdl.icarus import run_cocotb
from tests.networks import make_saturating_network

CONFIG = DetectorConfig("small", max_classes=2, lanes=2, max_width=32)
NETWORK = make_saturating_network(CONFIG.architecture)
STORED_MODEL = ROOT / "tests/host/models/3-detector.model"

# Prints the result of the documented example for the record on standard input, then the tables.
C_MAIN = r"""
#include <stdio.h>

void report_cell(uint32_t column, int16_t score) { printf("%u %d ", column, score); }

int main(void) {
    uint32_t words[LINE_MAX_RECORD_WORDS], *word = words;
    struct line_row_summary row;
    while (scanf("%u", word) == 1)
        word++;
    printf("%u ", read_row(words, &row));
    printf("%u %u %u %u %d %d %d %d %d\n", row.grey, row.residual, row.vertical, row.horizontal,
           row.black, row.saturated, row.constant, row.start, row.stop);
    for (int n = 0; n < LINE_TABLE_COUNT; n++)
        for (uint32_t i = 0; i < line_tables[n].length; i++)
            printf("%08x_%08x\n", line_tables[n].offset + 4 * i, line_tables[n].values[i]);
    return line_checksum[0] != LINE_CHECKSUM_VALUE;
}
"""


def compute_scores(frame):
    """Return the scores of the last row of cells, from a record in which every cell is reported."""
    record = compute_golden_records(CONFIG, NETWORK, Options(-16384, tile_shift=4), frame)[-1]
    cell_count = frame.shape[1] // 8
    return record[1 :: 1 + CONFIG.output_count][:cell_count].astype(np.int16)


@pytest.fixture(scope="module")
def frame():
    return make_random_frame(np.random.default_rng(1), 16, CONFIG.max_width)


@pytest.fixture(scope="module")
def model(frame):
    """Of the four cells in the last row of `frame`, three are reported and two are defects."""
    level, threshold, *_ = np.sort(compute_scores(frame)).tolist()
    return DetectorModel(NETWORK, Options(level, 1, threshold, pulse_cycles=10))


@pytest.fixture(scope="module")
def verilog(model, tmp_path_factory):
    return export_core(CONFIG, model, tmp_path_factory.mktemp("export"))[0]


@pytest.mark.slow
def test_axi_ports_and_pins_pass_cocotb_tests(verilog, model):
    job = verilog.with_name("job")
    job.write_bytes(pickle.dumps((CONFIG, model)))
    run_cocotb([verilog], Path(__file__).with_name("detector_bench.py"), {"JOB": str(job)})


@pytest.mark.slow
def test_verilator_reports_no_warning(verilog):
    if not shutil.which("verilator"):
        pytest.skip("install verilator")
    process = subprocess.run(["verilator", "--lint-only", verilog], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.parametrize("language", [("cc", "-std=c99"), ("c++", "-xc++")], ids=["c", "c++"])
def test_documented_example_decodes_a_golden_record(language, frame, model, tmp_path):
    if not shutil.which(language[0]):
        pytest.skip(f"{language[0]} is not installed")
    page = (ROOT / "docs/core.md").read_text(encoding="utf-8")
    (tmp_path / "main.c").write_text(re.findall(r"```c\n(.*?)```", page, re.DOTALL)[1] + C_MAIN)
    (tmp_path / "line.h").write_text(generate_header(CONFIG, model, "line"))
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-omain"]
    subprocess.run([*language, *flags, "main.c"], cwd=tmp_path, check=True)

    record = compute_golden_records(CONFIG, *model, frame)[-1]
    output = subprocess.check_output(tmp_path / "main", input=" ".join(map(str, record)), text=True)
    values, tables = output.split("\n", 1)
    cells = [cell for cell in enumerate(compute_scores(frame)) if cell[1] > model.options.threshold]
    tag, summary = np.split(record[-1 - ROW_SUMMARY.itemsize // 2 :], [1])
    expected = [*np.ravel(cells), tag[0] - ROW_TAG, *summary.view(ROW_SUMMARY).item()]
    assert len(cells) == 2 and list(map(int, values.split())) == expected
    assert tables == format_hex_file(build_tables(CONFIG, model))


def test_max_record_words_is_the_length_with_every_cell_reported(frame):
    record = compute_golden_records(CONFIG, NETWORK, Options(-16384, tile_shift=1), frame)[-1]
    header = generate_header(CONFIG, None, "line")
    assert re.search(r"LINE_MAX_RECORD_WORDS +(\d+)", header)[1] == str(len(record))
    assert not re.search("LINE_(TABLE_COUNT|CHECKSUM_VALUE|STATUS_FAULTS)", header)


def test_network_of_another_size_is_rejected(model, tmp_path):
    with pytest.raises(InputError, match="does not fit the detector: its model size is default"):
        export_core(DetectorConfig(), model, tmp_path)
    assert not list(tmp_path.iterdir())


def test_command_writes_the_threshold_of_a_strip(monkeypatch, tmp_path):
    monkeypatch.setattr(files, "generate_verilog", lambda config, name: "")
    options = ["--max-width", "800", "--clock", "150", "--name", "line", "-o", str(tmp_path)]
    result = CliRunner().invoke(main, ["export", "--model", str(STORED_MODEL), *options])
    assert result.exit_code == 0, result.output
    assert len(list(tmp_path.iterdir())) == 4
    header = (tmp_path / "line.h").read_text()
    values = {
        name: int(value) for name, value in re.findall(r"LINE_(\w+)_VALUE +\((\S+)\)", header)
    }
    stored_model = lbpscan.load(STORED_MODEL)
    threshold = stored_model.compute_threshold(1024 * 800)
    assert values["THRESHOLD"] / 32 == pytest.approx(threshold, abs=1 / 16)
    assert values["LEVEL"] / 32 == pytest.approx(stored_model.level, abs=1 / 16)
    assert (values["SURFACE_STOP"], values["PULSE_CYCLES"]) == (100, 1_500_000)
