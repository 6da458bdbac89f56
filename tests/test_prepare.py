import nibabel as nib
import numpy as np
import pytest
from dicom_files import write_patient

import fewmed


def test_a_download_tree_becomes_a_data_set(command, phantoms, tmp_path):
    image, labels = (
        fewmed.read_scan(phantoms / "image_1.nii.gz"),
        fewmed.read_labels(phantoms / "label_1.nii.gz"),
    )
    write_patient(tmp_path / "zip", 2, image, labels.voxels * (labels.voxels != 2))
    next((write_patient(tmp_path / "zip", 10, image, labels.voxels) / "Ground").iterdir()).unlink()
    ended = command("prepare", "chaos", tmp_path / "zip", tmp_path / "chaos")
    assert ended.code == 1 and "7 PNG masks" in ended.err and not list(tmp_path.glob("chaos/*_10*"))
    prepared = nib.load(tmp_path / "chaos" / "label_2.nii.gz")
    assert nib.aff2axcodes(prepared.affine) == tuple("LAS") and prepared.shape == (256, 256, 26)
    assert np.unique(prepared.dataobj).tolist() == [0, 1, 3, 4]  # a missing organ shifts no other
    liver_ml = (prepared.get_fdata() == 1).sum() * 1.25 * 1.25 * 7.7 / 1000
    assert liver_ml == pytest.approx((labels.voxels == 1).sum() * labels.voxel_ml, rel=0.05)
    assert "not CHAOS's download" in command("prepare", "chaos", phantoms, tmp_path / "other").err


def test_a_real_patient_matches_the_published_volume(ok, shared, tmp_path):
    raw = fewmed.read_scan(shared / "data/samples/chaos_patient1/T2_1.nii.gz")
    write_patient(tmp_path, 1, raw, raw.voxels > 300)
    ok("prepare", "chaos", tmp_path, tmp_path / "chaos")
    ours, theirs = (
        nib.load(tmp_path / "chaos/image_1.nii.gz"),
        nib.load(shared / "data/chaos/image_1.nii.gz"),
    )
    np.testing.assert_allclose(ours.get_fdata(), theirs.get_fdata(), atol=1)
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-3)
