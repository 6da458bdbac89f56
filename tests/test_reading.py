import gzip
import shutil
from pathlib import Path

import nibabel as nib
import nrrd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import retag, write_enhanced, write_series
from PIL import Image

from fewmed import read_labels, read_scan
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.jobs.scans.measuring import measure
from fewmed.scans.axes import Turn, on_grid
from fewmed.scans.dicom_files import LPS_TO_RAS
from fewmed.scans.intensity import intensity_curve
from fewmed.scans.read import read_frames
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
    "shape, cause", [((30000,) * 3, "over the limit"), ((8, 8, 4, 9, 3), "several channels")]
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
        (lambda paths: paths[0].write_bytes(b""), "IM0000.dcm: truncated"),
        (
            lambda paths: retag(
                [shutil.copy(paths[1], paths[1].with_name("later.dcm"))], SOPInstanceUID="1.2"
            ),
            "no whole time series",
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
            assert not scan.oriented or np.allclose(scan.nifti_affine, nib.load(path).affine)
    assert read >= 4


def written_somehow(folder, frames, rng):
    """The frames in a random format, unit, data type and scaling."""
    scan, voxels = frames[0], np.stack([frame.voxels.T for frame in frames], axis=-1)
    voxels = voxels.astype(rng.choice(["<i2", ">i2", "<u2", "<i4", ">f4", "<f8"]))
    voxels = voxels if len(frames) > 1 else voxels[..., 0]
    form = rng.choice(["nii", "nii.gz", "nrrd", "mha", "series", "enhanced"])
    unit, mm = [("mm", 1), ("um", 1e-3), ("m", 1e3), ("cm", 10)][
        rng.choice({"nrrd": [0, 1, 2, 3], "mha": [0, 1, 3]}.get(form, [0, 1, 2]))
    ]
    affine, path = np.diag([1 / mm] * 3 + [1]) @ scan.nifti_affine, folder / f"scan.{form}"
    slope, intercept = [(1, 0), (0.5, 0), (1, -100), (0.25, -30)][rng.integers(4)]
    if "nii" in form:
        kind = rng.choice([nib.Nifti1Image, nib.Nifti2Image])
        image = kind(
            ((voxels - float(intercept)) / slope).astype(voxels.dtype), affine, dtype=voxels.dtype
        )
        image.header.set_slope_inter(slope, intercept)
        image.header.set_xyzt_units({"um": "micron", "m": "meter"}.get(unit, unit))
        nib.save(image, path)
    elif form == "nrrd":
        space, signs = [("RAS", np.eye(4)), ("left-posterior-superior", LPS_TO_RAS)][
            rng.integers(2)
        ]
        steps = np.vstack([(signs @ affine)[:3, :3].T, np.full(3, np.nan)])[: voxels.ndim]
        first = np.roll(
            range(voxels.ndim), rng.integers(2) * (voxels.ndim - 3)
        )  # time first, or last
        about = {
            "space": space,
            "space directions": steps[first],
            "space origin": (signs @ affine)[:3, 3],
        }
        nrrd.write(str(path), voxels.transpose(first), about | {"space units": [unit] * 3})
    elif form == "mha":
        image, lps = (
            sitk.GetImageFromArray(voxels.T.astype(np.float32), isVector=False),
            LPS_TO_RAS @ affine,
        )
        spacing, direction = np.append(np.linalg.norm(lps[:3, :3], axis=0), 1), np.eye(4)
        direction[:3, :3] = lps[:3, :3] / spacing[:3]
        image.SetSpacing(spacing[: voxels.ndim].tolist())
        image.SetOrigin([*lps[:3, 3], 0][: voxels.ndim])
        image.SetDirection(direction[: voxels.ndim, : voxels.ndim].ravel())
        sitk.WriteImage(image, path)
        path.write_bytes(
            path.read_bytes().replace(
                b"ElementType", f"DistanceUnits = {unit}\nElementType".encode(), 1
            )
        )
    elif form == "series":
        shared = {
            "SeriesInstanceUID": "1.2.3",
            "StudyInstanceUID": "1.2",
            "RescaleSlope": slope,
            "RescaleIntercept": intercept,
        }
        for time, frame in enumerate(frames):
            stored = frame.holding((frame.voxels - intercept) / slope)
            write_series(path, stored, f"{rng.integers(10**6)}_", TriggerTime=40 * time, **shared)
    else:
        slopes = rng.choice([1, 0.5, 0.25], scan.shape[0])
        write_enhanced(
            path := folder / "scan.dcm",
            [f.holding(f.voxels / slopes[:, None, None]) for f in frames],
            slopes,
        )
    return path


@pytest.mark.parametrize("seed", range(60))
def test_a_phantom_written_in_any_way_reads_back_the_same(tmp_path, scan, seed):
    rng = np.random.default_rng(seed)
    frames = [scan.holding(scan.voxels + 7 * time) for time in range(rng.choice([1, 3]))]
    turn = Turn(tuple(rng.permutation(3)), tuple(np.flatnonzero(rng.integers(2, size=3))))
    found = read_frames(written_somehow(tmp_path, [turn.apply(frame) for frame in frames], rng))
    for ours, frame in zip(found, frames, strict=True):
        np.testing.assert_allclose(on_grid(ours, scan), frame.voxels, atol=1e-3)
        assert np.abs(turn.apply(frame).affine[:3] - ours.affine[:3]).max() < 1e-3 or ours.files
        measured = measure(ours.holding((ours.voxels > 450).view(np.uint8)), ours)["1"]
        assert measured["volume_ml"] == pytest.approx(
            (frame.voxels > 450).sum() * 5.625e-3, abs=2e-3
        )
        assert measured["intensity_mean"] == pytest.approx(
            frame.voxels[frame.voxels > 450].mean(), abs=0.01
        )


@pytest.mark.parametrize(
    "kind, bits", [(np.int16, 16), (np.uint16, 16), (np.uint16, 12), (np.int16, 12), (np.uint8, 8)]
)
def test_rescaled_values_have_the_type_that_simpleitk_gives(tmp_path, kind, bits):
    """A scan's hash includes its type, and folders of format 1 hold hashes of what SimpleITK read."""
    for slope, intercept in [(1, 0), (1, -1024), (2, 0), (1, 5), (-1, 0), (100, 0)]:
        (path,) = write_series(
            tmp_path,
            Scan(np.ones((1, 2, 2)), np.eye(4)),
            RescaleSlope=slope,
            RescaleIntercept=intercept,
        )
        file = pydicom.dcmread(path)
        file.set_pixel_data(np.array([[0, 1], [9, 99]], kind), "MONOCHROME2", bits)
        file.save_as(path)
        np.testing.assert_array_equal(
            read_scan(path).voxels, sitk.GetArrayFromImage(sitk.ReadImage(path)), strict=True
        )


def test_steps_that_drift_are_refused(tmp_path, scan):
    paths = write_series(tmp_path, Scan(np.ones((40, 4, 4)), np.diag([5.0, 1, 1, 1])))
    for path, place in zip(paths, np.cumsum([0] + [5] * 20 + [5.45] * 19)):
        retag([path], ImagePositionPatient=[round(-place, 3), 0, 0])
    with pytest.raises(ValueError, match=r"uneven, with steps from 5\.00 to 5\.45 mm"):
        read_scan(tmp_path)


def test_a_monochrome1_ct_keeps_its_hounsfield_units(tmp_path):
    image = abdominal_phantom(1, (4, 32, 32))[0]
    hounsfield = np.where(image.voxels < 0.1 * image.voxels.max(), -1000, image.voxels // 5 - 50)
    retag(
        write_series(
            tmp_path, image.holding(hounsfield + 1024), Modality="CT", RescaleIntercept=-1024
        ),
        PhotometricInterpretation="MONOCHROME1",
    )
    np.testing.assert_array_equal(on_grid(ct := read_scan(tmp_path), image), hounsfield)
    assert intensity_curve(ct).is_ct


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        "JPGExtended.dcm",
        "MR_small_jpeg_ls_lossless.dcm",
        "MR_small_jp2klossless.dcm",
        "SC_rgb_jpeg_gdcm.dcm",
    ],
)
def test_compressed_pictures_read_as_simpleitk_reads_them(name):
    path = Path(pydicom.__file__).parent / "data/test_files" / name
    picture = read_scan(path)
    np.testing.assert_array_equal(
        picture.voxels if picture.rgb is None else picture.rgb,
        sitk.GetArrayFromImage(sitk.ReadImage(path)),
    )


def test_a_cine_with_a_series_for_each_level_is_one_time_series(tmp_path, scan):
    for level in range(3):
        affine = scan.affine.copy()
        affine[:, 3] += level * affine[:, 0]
        about = {
            "SeriesInstanceUID": f"1.{level}",
            "SeriesNumber": 5 + level,
            "SeriesDescription": f"cine_sa_b{level + 1}",
        }
        for time in range(4):
            plane = Scan(scan.voxels[level : level + 1] + time, affine)
            write_series(
                tmp_path / f"s{level}", plane, f"t{9 - time}", TriggerTime=30 * time, **about
            )
    frames = read_frames(tmp_path)
    np.testing.assert_array_equal(
        [on_grid(frame, Scan(scan.voxels[:3], scan.affine)) for frame in frames],
        [scan.voxels[:3] + time for time in range(4)],
    )


def test_a_path_that_starts_with_a_tilde(tmp_path, scan, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "a.nii.gz").write_bytes(nifti_bytes(scan))
    assert read_scan("~/a.nii.gz").shape == scan.shape
