"""Peak memory of the real command, in a process of its own."""

import subprocess
import sys

import numpy as np
import pytest

from fewmed import Scan
from fewmed.datasets.phantoms import abdominal_phantom, write_phantoms
from fewmed.scans.write import nifti_bytes

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc"),
]
MEASURED = """
import atexit, re
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
from fewmed.cli.main import main
main()
"""


def peak_gb(*arguments):
    ended = subprocess.run(
        [sys.executable, "-c", MEASURED, "segment", *map(str, arguments)],
        capture_output=True,
        text=True,
        check=True,
    )
    print(peak := int(ended.stdout.split()[-1]) / 2**20, "GB")
    return peak


def test_a_chaos_scan_takes_under_2_gb(shared, tmp_path):
    data = shared / "data/chaos"
    assert (
        peak_gb(
            data / "image_1.nii.gz",
            "--support",
            data / "image_8.nii.gz",
            data / "label_8.nii.gz",
            "--out",
            tmp_path,
        )
        < 2
    )


def test_a_large_ct_takes_under_4_gb(tmp_path):
    for name, scan in zip(("image", "labels"), abdominal_phantom(1, (100, 128, 128))):
        voxels = (
            scan.voxels
            if name == "labels"
            else np.where(
                scan.voxels < 0.1 * scan.voxels.max(), -1000, scan.voxels // 5 - 50
            ).astype(np.int16)
        )
        large = Scan(
            voxels.repeat(4, 0).repeat(4, 1).repeat(4, 2), scan.affine * [0.25, 0.25, 0.25, 1]
        )
        (tmp_path / f"{name}.nii.gz").write_bytes(nifti_bytes(large))
    assert (
        peak_gb(
            tmp_path / "image.nii.gz",
            "--support",
            tmp_path / "image.nii.gz",
            tmp_path / "labels.nii.gz",
            "--out",
            tmp_path / "out",
        )
        < 4
    )


def test_memory_is_flat_over_200_scans(support, tmp_path):
    cohort, fitted = write_phantoms(tmp_path / "cohort", 200, (2, 256, 256)), tmp_path / "fitted"
    peak_gb(support[1], *support, "--fast", "--save", fitted, "--out", tmp_path / "first")
    few = peak_gb(
        *sorted(cohort.glob("image_*"))[:10], "--fitted", fitted, "--out", tmp_path / "few"
    )
    assert peak_gb(cohort, "--fitted", fitted, "--out", tmp_path / "all") < few + 0.06
