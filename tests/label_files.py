"""Label files as other programs write them."""

import nrrd
import numpy as np
from dicom_files import items, new_file
from pydicom import uid
from skimage.measure import find_contours

from fewmed.scans.dicom_files import LPS_TO_RAS
from fewmed.scans.scan import bounding_box
from fewmed.scans.write import nifti_bytes

NAMES = {1: "liver", 2: "right kidney", 3: "left kidney", 4: "spleen"}


def write_slicer(path, labels, layout, lesion=None):
    """`layout` gives each structure's (layer, value), as Slicer stores them: cropped, in layers."""
    box, fields = bounding_box(labels.voxels > 0), {}
    layers = np.zeros((2, *labels.voxels[box].T.shape), np.uint8)
    for n, (own, (layer, value)) in enumerate(layout.items()):
        layers[layer].T[labels.voxels[box] == own] = value
        about = {
            "Name": NAMES[own],
            "Layer": layer,
            "LabelValue": value,
            "Color": f"1 0.{2 * own} 0",
        }
        fields |= {f"Segment{n}_{key}": str(item) for key, item in about.items()}
    if lesion is not None:
        layers[1].T[lesion[box]] = 1
        fields |= {"Segment9_Name": "lesion", "Segment9_Layer": "1", "Segment9_LabelValue": "1"}
    affine = LPS_TO_RAS @ labels.nifti_affine
    geometry = {
        "space": "left-posterior-superior",
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": np.vstack([np.full(3, np.nan), affine[:3, :3].T]),
        "space origin": (affine @ [*(side.start for side in box[::-1]), 1])[:3],
    }
    nrrd.write(str(path), layers, geometry | fields)
    return path


def save(path, *frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(nifti_bytes(*frames))
    return path


def write_organs(folder, labels):
    for value, name in {**NAMES, 9: "brain"}.items():
        save(
            folder / f"{name.replace(' ', '_')}.nii.gz",
            labels.holding((labels.voxels == value).astype(np.uint8)),
        )
    return folder


def write_structure_set(path, labels):
    file = new_file(
        uid.RTStructureSetStorage,
        Modality="RTSTRUCT",
        StructureSetROISequence=[],
        ROIContourSequence=[],
    )
    for value, name in reversed(NAMES.items()):
        outlines = []
        for index, plane in enumerate(labels.voxels == value):
            for outline in find_contours(np.pad(plane, 1), 0.5):
                points = np.column_stack(
                    [np.full(len(outline), index), outline - 1, np.ones(len(outline))]
                )
                in_mm = (points @ (LPS_TO_RAS @ labels.affine).T)[:, :3]
                outlines += items(
                    ContourGeometricType="CLOSED_PLANAR",
                    ContourData=in_mm.round(4).ravel().tolist(),
                )
        file.StructureSetROISequence += items(ROINumber=10 * value, ROIName=name.title())
        file.ROIContourSequence += items(ReferencedROINumber=10 * value, ContourSequence=outlines)
    file.save_as(path, enforce_file_format=True)
    return path
