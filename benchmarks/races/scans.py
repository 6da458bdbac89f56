"""Reading, preparing, superpixels and scoring."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torchio
from monai import transforms
from monai.data import MetaTensor
from peers import monai_scores, surface_distance_scores
from scipy import ndimage
from skimage.segmentation import felzenszwalb
from timing import Race, size

import fewmed
from fewmed.datasets.chaos import SPACING_MM, preprocess_image
from fewmed.datasets.phantoms import abdominal_phantom
from fewmed.fewshot.superpixels import pseudo_labels, square_slices
from fewmed.scans.scan import Array, Scan
from fewmed.scans.write import nifti_bytes
from races import SCAN_SHAPES


def _clipped(image: Scan) -> Array:
    return np.asarray(np.minimum(image.voxels, np.percentile(image.voxels, 99.5)).T[None])


def _monai_prepared(image: Scan) -> object:
    steps = [
        transforms.Orientation("LAS"),
        transforms.Spacing(SPACING_MM[::-1]),
        transforms.ResizeWithPadOrCrop((256, 256, -1)),
    ]
    return transforms.Compose(steps)(MetaTensor(_clipped(image), affine=image.nifti_affine))


def _torchio_prepared(image: Scan) -> object:
    depth, height, width = SPACING_MM.tolist()
    resampled = torchio.Resample((width, height, depth))(
        torchio.ScalarImage(tensor=_clipped(image), affine=image.nifti_affine)
    )
    return torchio.CropOrPad((256, 256, resampled.shape[-1]))(resampled)


def _plain_superpixels(images: Array) -> object:
    return [
        felzenszwalb(image.astype(float), 1, 1, 400) * ndimage.binary_fill_holes(image > 60)
        for image in images
    ]


def write_series(image: Scan, folder: Path) -> Path:
    folder.mkdir(parents=True)
    writer, depth_mm = sitk.ImageFileWriter(), image.spacing_mm[0]
    writer.KeepOriginalImageUIDOn()
    for index, voxels in enumerate(image.voxels):
        plane = sitk.GetImageFromArray(voxels.astype(np.int16))
        plane.SetSpacing(image.spacing_mm[:0:-1].tolist())
        tags = {
            "0008|0060": "MR",
            "0020|000d": "1.2",
            "0020|000e": "1.2.3",
            "0008|0018": f"1.2.3.{index + 1}",
        }
        for tag, text in (
            tags | {"0020|0032": rf"0\0\{index * depth_mm:.4f}", "0020|0037": r"1\0\0\0\1\0"}
        ).items():
            plane.SetMetaData(tag, text)
        writer.SetFileName(str(folder / f"{index}.dcm"))
        writer.Execute(plane)
    return folder


def _itk_series(folder: Path) -> object:
    return sitk.GetArrayFromImage(
        sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    )


def _torchio_read(path: Path) -> object:
    return torchio.ScalarImage(path).data


def races(folder: Path) -> Iterator[Race]:
    for shape in SCAN_SHAPES:
        (image, truth), path, about = (
            abdominal_phantom(1, shape),
            folder / "scan.nii.gz",
            size(shape),
        )
        path.write_bytes(nifti_bytes(image))
        readers = {
            "MONAI": partial(transforms.LoadImage(), path),
            "TorchIO": partial(_torchio_read, path),
        }
        yield Race("reading NIfTI", about, partial(fewmed.read_scan, path), readers, repeats=5)
        series = write_series(image, folder / about)
        yield Race(
            "reading DICOM",
            about,
            partial(fewmed.read_scan, series),
            {"SimpleITK": partial(_itk_series, series)},
            target=1,
            repeats=7,
        )
        preparers = {
            "MONAI": partial(_monai_prepared, image),
            "TorchIO": partial(_torchio_prepared, image),
        }
        yield Race("preparing", about, partial(preprocess_image, image), preparers)
        squares = square_slices(image, 256)
        yield Race(
            "superpixels",
            size(squares.images.shape),
            partial(pseudo_labels, squares),
            {"scikit-image": partial(_plain_superpixels, squares.images)},
            None,
            2,
        )
        pred = truth.holding(np.roll(truth.voxels, (1, 4, -3), (0, 1, 2)))
        scorers = {"MONAI": monai_scores, "surface-distance": surface_distance_scores}
        peers = {
            name: partial(scores, pred.voxels, truth.voxels, truth.spacing_mm.tolist())
            for name, scores in scorers.items()
        }
        yield Race("scoring", about, partial(fewmed.score, pred, truth), peers, repeats=2)
