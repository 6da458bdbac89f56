import gzip
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import write_series
from PIL import Image

from fewmed import read_labels, read_scan
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.scans.axes import on_grid
from fewmed.scans.scan import Scan
from fewmed.scans.write import nifti_bytes


@pytest.fixture
def scan():
    rng, affine = np.random.default_rng(0), np.eye(4)
    affine[:3, :3] = np.linalg.qr(rng.normal(size=(3, 3)))[0] * [5, 1.5, 0.75]
    affine[:3, 3] = 10, -20, 30
    return Scan(rng.integers(0, 900, (6, 40, 32)).astype(np.int16), affine)


def test_an_oblique_series_reads_as_simpleitk_reads_it(tmp_path, scan):
    write_series(
        tmp_path / "s", scan, names=list("dafbce"), RescaleSlope=2.5, RescaleIntercept=-100
    )
    (tmp_path / "s" / "notes.txt").write_text("not DICOM")
    peer = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "s")))
    sitk.WriteImage(peer, tmp_path / "peer.nrrd")
    ours = read_scan(tmp_path / "s")
    np.testing.assert_allclose(on_grid(ours, scan), 2.5 * scan.voxels - 100)
    np.testing.assert_allclose(on_grid(read_scan(tmp_path / "peer.nrrd"), ours), ours.voxels)


def test_gantry_tilt_stays_in_the_affine(tmp_path, scan):
    affine = np.array([[0, 0, -1, 0], [-1.5, -1, 0, 0], [5, 0, 0, 0], [0, 0, 0, 1.0]])
    write_series(tmp_path / "s", Scan(scan.voxels, affine))
    (tmp_path / "out.nii.gz").write_bytes(nifti_bytes(read_scan(tmp_path / "s")))
    np.testing.assert_allclose(read_scan(tmp_path / "out.nii.gz").affine, affine)


def test_compressed_and_inverted_series_read_as_plain_ones(tmp_path, scan):
    for path in write_series(tmp_path / "rle", scan):
        (file := pydicom.dcmread(path)).compress(pydicom.uid.RLELossless)
        file.save_as(path)
    np.testing.assert_array_equal(on_grid(read_scan(tmp_path / "rle"), scan), scan.voxels)
    for path in write_series(tmp_path / "inverted", scan.holding(900 - scan.voxels)):
        (file := pydicom.dcmread(path)).PhotometricInterpretation = "MONOCHROME1"
        file.save_as(path)
    assert np.ptp(on_grid(read_scan(tmp_path / "inverted"), scan).astype(int) - scan.voxels) == 0


def test_png_masks_follow_file_names_not_positions(tmp_path, scan):
    write_series(tmp_path / "s", scan, names=[f"i{12 - k},0b.dcm" for k in range(6)])
    (tmp_path / "masks").mkdir()
    for k in range(6):
        Image.fromarray(scan.voxels[k] > 450).save(tmp_path / "masks" / f"gt_{12 - k}.PNG")
    image = read_scan(tmp_path / "s")
    np.testing.assert_array_equal(read_labels(tmp_path / "masks", image).voxels, image.voxels > 450)


def test_nifti_scaling_units_and_byte_order(tmp_path, scan):
    metres = np.diag([1e-3, 1e-3, 1e-3, 1]) @ scan.nifti_affine
    image = nib.Nifti1Image(
        scan.voxels.T[..., None], metres, nib.Nifti1Header(endianness=">"), dtype=np.int16
    )
    image.header.set_xyzt_units("meter")
    image.header.set_slope_inter(2, -5)
    nib.save(image, tmp_path / "a.nii")
    np.testing.assert_allclose(on_grid(read_scan(tmp_path / "a.nii"), scan), 2.0 * scan.voxels - 5)


@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".mha", ".nrrd"])
@pytest.mark.parametrize("damage", ["cut", "foreign", "empty"])
def test_a_damaged_file_is_refused(tmp_path, scan, ending, damage):
    path = tmp_path / f"scan{ending}"
    sitk.WriteImage(sitk.GetImageFromArray(scan.voxels), path)
    path.write_bytes(
        {"cut": path.read_bytes()[:-900], "foreign": b"<html>" * 99, "empty": b""}[damage]
    )
    with pytest.raises(ValueError, match=f"scan{ending}: truncated, damaged or not"):
        read_scan(path)


def test_one_changed_bit_in_a_compressed_file_is_noticed(tmp_path, scan):
    content = bytearray(gzip.compress(gzip.decompress(nifti_bytes(scan)), compresslevel=0))
    content[-100] ^= 1
    (tmp_path / "scan.nii.gz").write_bytes(content)
    with pytest.raises(ValueError, match="truncated, damaged"):
        read_scan(tmp_path / "scan.nii.gz")


@pytest.mark.parametrize(
    "shape, cause", [((30000,) * 3, "over the limit"), ((8, 8, 4, 9), "time series")]
)
def test_a_header_is_judged_before_its_voxels(tmp_path, shape, cause):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(8)))
    sizes = " ".join(map(str, shape))
    (tmp_path / "a.nrrd").write_text(
        f"NRRD0004\ntype: uchar\ndimension: {len(shape)}\nsizes: {sizes}\nencoding: raw\n\n"
    )
    for name in ("a.nii.gz", "a.nrrd"):
        with pytest.raises(ValueError, match=cause):
            read_scan(tmp_path / name)


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (
            lambda paths: paths[2].unlink(),
            "a slice is missing.*IM000[13].dcm and IM000[13].dcm are 10.00 mm",
        ),
        (lambda paths: paths[0].write_bytes(paths[0].read_bytes()[:-100]), "IM0000.dcm: truncated"),
        (lambda paths: paths[5].write_bytes(paths[5].read_bytes()[:420]), "IM0005.dcm: truncated"),
        (
            lambda paths: paths[1].with_name("later.dcm").write_bytes(paths[1].read_bytes()),
            "time series",
        ),
    ],
)
def test_a_damaged_series_is_refused(tmp_path, scan, spoil, cause):
    spoil(write_series(tmp_path, scan))
    with pytest.raises(ValueError, match=cause):
        read_scan(tmp_path)


def test_a_cut_slice_is_refused_when_its_pixels_are_left_on_disk(tmp_path):
    paths = write_series(tmp_path, abdominal_phantom(1, (3, 64, 64))[0])
    paths[1].write_bytes(paths[1].read_bytes()[:-2])
    with pytest.raises(ValueError, match=r"IM0001\.dcm.*its pixels stop short"):
        read_scan(tmp_path)


def test_several_series_are_listed_and_one_can_be_chosen(tmp_path, scan):
    write_series(tmp_path, scan)
    dual = {"SeriesInstanceUID": "1.2.3", "SeriesNumber": 7, "SeriesDescription": "T1 dual"}
    write_series(tmp_path, scan.holding(scan.voxels + 1), "A", EchoTime=4.6, **dual)
    write_series(tmp_path, scan.holding(scan.voxels + 2), "B", EchoTime=2.3, **dual)
    with pytest.raises(
        ValueError, match=r"(?s)3 series.*4: MR T2 SPIR.*7.1: MR T1 dual \(6 slices, TE 2.3"
    ):
        read_scan(tmp_path)
    assert [
        int(read_scan(tmp_path, series=s).voxels.mean() - scan.voxels.mean() + 0.5)
        for s in ("t2", "7.2", "7.1")
    ] == [0, 1, 2]


@pytest.mark.filterwarnings("ignore")
def test_the_libraries_own_samples_are_read_or_refused():
    nifti = sorted((Path(nib.__file__).parent / "tests" / "data").glob("*.nii*"))
    dicom = Path(pydicom.__file__).parent / "data" / "test_files"
    read = 0
    for path in [*nifti, *dicom.glob("*.dcm"), *(p for p in dicom.rglob("*") if p.is_dir())]:
        try:
            scan = read_scan(path)
        except ValueError as error:
            assert str(path) in str(error)
            continue
        read += 1
        if path in nifti:
            np.testing.assert_allclose(scan.voxels.T, nib.load(path).get_fdata(), rtol=1e-6)
            np.testing.assert_allclose(scan.nifti_affine, nib.load(path).affine)
    assert read >= 4
