"""Upgrades from earlier versions of the model file format. See docs/model-file.md."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lbpscan.errors import InputError

type Header = dict[str, Any]
type Arrays = dict[str, NDArray[Any]]

FORMAT_VERSION = 4


def _add_class_margins(header: Header) -> Arrays:
    """Version 1 calibrated unpenalised distances; margins of -inf disable the margin penalty."""
    fields = header["fields"]
    if fields.get("classifier") != "default":
        return {}
    return {"class_leads": np.full(len(fields["classes"]), -np.inf)}


def _add_inspection_fields(header: Header) -> Arrays:
    """Version 2 set every threshold by a reject rate, and had no flat-field correction."""
    if header["kind"] == "inspection":
        header["fields"] |= {"min_confidence": None, "flat_field": False, "suspect_frames": []}
    return {}


def _add_edge_field(header: Header) -> Arrays:
    """Version 3 trained on few synthetic edges, so an unfamiliar background must be mirrored."""
    if header["kind"] == "detector":
        header["fields"]["edges"] = False
    return {}


# Keyed by the version that each one upgrades. A version that needs no change has no entry.
MIGRATIONS: dict[int, Callable[[Header], Arrays]] = {
    1: _add_class_margins,
    2: _add_inspection_fields,
    3: _add_edge_field,
}


def migrate_header(header: Header) -> Arrays:
    """Upgrade `header` in place to `FORMAT_VERSION`, and return the arrays that the file lacks.

    Raises:
        InputError: The file's format version is not supported.
    """
    version = header["version"]
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"its format version must be 1 to {FORMAT_VERSION}, got {version!r}; upgrade lbpscan"
        )
    added_arrays: Arrays = {}
    for source_version, migrate in MIGRATIONS.items():
        if source_version >= version:
            added_arrays |= migrate(header)
    return added_arrays
