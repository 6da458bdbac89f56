"""DICOM files as scanners write them, made with pydicom."""

import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from fewmed.scans.dicom_files import LPS_TO_RAS

PATIENT = {
    "PatientName": "Surname^Given",
    "PatientID": "MRN-778812",
    "PatientBirthDate": "19701231",
}


def new_file(sop_class, **tags):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    file.update({"SOPClassUID": sop_class, "SOPInstanceUID": uid.generate_uid(), **PATIENT, **tags})
    return file


def write_series(folder, scan, prefix="IM", names=None, **tags):
    """One file a slice; `tags` override those of a T2 series."""
    folder.mkdir(parents=True, exist_ok=True)
    affine, spacing = LPS_TO_RAS @ scan.affine, scan.spacing_mm
    cosines = np.append(affine[:3, 2] / spacing[2], affine[:3, 1] / spacing[1])
    common = {
        **{
            "Modality": "MR",
            "SeriesDescription": "T2 SPIR",
            "SeriesNumber": 4,
            "EchoTime": 70,
            "RepetitionTime": 1900,
        },
        **{
            name: uid.generate_uid()
            for name in ("SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")
        },
        "ImageOrientationPatient": cosines.round(7).tolist(),
        "PixelSpacing": spacing[1:].round(6).tolist(),
        "SliceThickness": 1,
    }
    paths = []
    for index, plane in enumerate(scan.voxels):
        file = new_file(uid.MRImageStorage, **common | tags)
        file.ImagePositionPatient = (affine @ [index, 0, 0, 1])[:3].round(5).tolist()
        file.set_pixel_data(np.ascontiguousarray(plane, np.int16), "MONOCHROME2", 16)
        paths.append(folder / (names[index] if names else f"{prefix}{index:04}.dcm"))
        file.save_as(paths[-1], enforce_file_format=True)
    return paths


def write_enhanced(path, frames, slopes=None, **tags):
    """One multi-frame file for the scans `frames`, which are a time series if there are several."""
    scan = frames[0]
    affine, spacing = LPS_TO_RAS @ scan.affine, scan.spacing_mm
    ids = {
        name: uid.generate_uid()
        for name in ("SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")
    }
    file = new_file(
        uid.EnhancedMRImageStorage,
        **{"Modality": "MR", "SeriesNumber": 4, "SeriesDescription": "T2 SPIR"} | ids | tags,
    )
    cosines = np.append(affine[:3, 2] / spacing[2], affine[:3, 1] / spacing[1]).round(7).tolist()
    file.SharedFunctionalGroupsSequence = items(
        PlaneOrientationSequence=items(ImageOrientationPatient=cosines),
        PixelMeasuresSequence=items(PixelSpacing=spacing[1:].round(6).tolist(), SliceThickness=1),
    )
    file.PerFrameFunctionalGroupsSequence = [
        items(
            PlanePositionSequence=items(
                ImagePositionPatient=(affine @ [index, 0, 0, 1])[:3].round(5).tolist()
            ),
            FrameContentSequence=items(TemporalPositionIndex=time + 1),
            PixelValueTransformationSequence=items(
                RescaleSlope=1 if slopes is None else slopes[index], RescaleIntercept=0
            ),
        )[0]
        for time in range(len(frames))
        for index in range(scan.shape[0])
    ]
    file.set_pixel_data(
        np.concatenate([frame.voxels for frame in frames]).astype(np.int16), "MONOCHROME2", 16
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=True)
    return path


def items(**tags):
    """A sequence of one item."""
    item = Dataset()
    item.update(tags)
    return [item]


def retag(paths, **tags):
    """Change files' tags; `None` removes one."""
    for path in paths:
        file = pydicom.dcmread(path)
        for name, value in tags.items():
            if value is None:
                file.pop(name, None)
            else:
                setattr(file, name, value)
        file.save_as(path)


def write_loop(path, frames, photometric, spacing_cm=None, region=None, **tags):
    file = new_file(uid.UltrasoundMultiFrameImageStorage, Modality="US", **tags)
    file.set_pixel_data(frames, photometric, 8)
    if spacing_cm:
        regions = [Dataset(), Dataset()]
        for own, form, step in zip(regions, (4, 1), (0.5, spacing_cm)):  # a trace, then the tissue
            own.RegionSpatialFormat, own.RegionDataType = form, 1
            own.PhysicalUnitsXDirection = own.PhysicalUnitsYDirection = 3
            own.PhysicalDeltaX = own.PhysicalDeltaY = step
        for edge, value in zip(("MinX0", "MinY0", "MaxX1", "MaxY1"), region or ()):
            setattr(regions[1], f"RegionLocation{edge}", value)
        file.SequenceOfUltrasoundRegions = regions
    file.save_as(path, enforce_file_format=True)
    return path


def write_patient(root, number, image, labels):
    folder = root / "Train_Sets" / "MR" / str(number) / "T2SPIR"
    names = [f"IMG-0002-{k + 1:05}" for k in range(image.shape[0])]
    write_series(folder / "DICOM_anon", image, names=[f"{name}.dcm" for name in names])
    (folder / "Ground").mkdir()
    for name, plane in zip(names, labels):
        Image.fromarray(63 * plane.astype(np.uint8)).save(folder / "Ground" / f"{name}.png")
    return folder
