"""Panoramics as machines and viewers save them."""

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage

from orthoteeth.errors import InputError
from orthoteeth.io import images
from orthoteeth.io.images import is_image, read_image
from orthoteeth.io.reading import read_parts

GREY = (np.add.outer(np.arange(40) * 2, np.arange(80)) + 60 * (np.arange(80) > 50)).astype(np.uint8)


def write_dicom(path, pixels, photometric="MONOCHROME2", modality="PX"):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    data.SOPClassUID = data.file_meta.MediaStorageSOPClassUID = SecondaryCaptureImageStorage
    data.SOPInstanceUID = data.file_meta.MediaStorageSOPInstanceUID = "1.2.3"
    data.Modality, data.PhotometricInterpretation, data.SamplesPerPixel = modality, photometric, 1
    data.Rows, data.Columns = pixels.shape[-2:]
    if pixels.ndim > 2:
        data.NumberOfFrames = len(pixels)
        data.SOPClassUID = data.file_meta.MediaStorageSOPClassUID = "1.2.840.10008.5.1.4.1.1.7.3"
    data.BitsAllocated, data.BitsStored, data.HighBit, data.PixelRepresentation = 16, 12, 11, 0
    data.PixelData, data.preamble = pixels.astype("<u2").tobytes(), bytes(128)
    data.is_little_endian, data.is_implicit_VR = True, False
    data.save_as(path)


def write_exif_rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(path, exif=exif, quality=95)


WRITERS = {
    "grey.png": lambda path: Image.fromarray(GREY).save(path),
    "colour.PNG": lambda path: Image.fromarray(GREY).convert("RGBA").save(path),
    "palette.bmp": lambda path: Image.fromarray(GREY).convert("P").save(path),
    "16 bits.png": lambda path: Image.fromarray(GREY.astype(np.uint16) * 257).save(path),
    "12 of 16 bits.tif": lambda path: Image.fromarray(GREY.astype(np.uint16) * 16).save(path, compression="tiff_lzw"),
    "float.tiff": lambda path: Image.fromarray(GREY / np.float32(255)).save(path),
    "Röntgen.jpeg": write_exif_rotated,
    "IM000001": lambda path: write_dicom(path, GREY * np.uint16(16)),
    "negative.dcm": lambda path: write_dicom(path, 4095 - GREY * np.uint16(16), "MONOCHROME1"),
    "from CBCT.dcm": lambda path: write_dicom(path, GREY * np.uint16(16), modality="CT"),
    "packed.dcm": lambda path: sitk.WriteImage(sitk.GetImageFromArray(GREY * np.uint16(16)), str(path), True),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_image(tmp_path, name):
    WRITERS[name](tmp_path / name)
    image = read_image(tmp_path / name)
    assert is_image(tmp_path / name)
    assert image.shape == GREY.shape
    assert np.corrcoef(image.ravel(), GREY.ravel())[0, 1] > 0.999


def test_is_image_rejects_other_paths(tmp_path):
    (tmp_path / "upper.stl").write_bytes(bytes(200))
    assert not any(is_image(path) for path in (tmp_path / "upper.stl", tmp_path, tmp_path / "absent"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("fraction", [0, 0.6])
@pytest.mark.parametrize("name", ["grey.png", "Röntgen.jpeg", "12 of 16 bits.tif", "negative.dcm"])
def test_truncated_image_is_rejected(tmp_path, name, fraction):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name} is truncated"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_multi_frame_non_finite_absent_and_oversized_images_are_rejected(tmp_path, monkeypatch):
    write_dicom(tmp_path / "volume.dcm", np.stack([GREY] * 3))
    Image.fromarray(np.where(GREY > 9, GREY, np.nan).astype(np.float32)).save(tmp_path / "holes.tif")
    for name, cause in {"volume.dcm": "slices", "holes.tif": "not finite", "absent.png": "Cannot read"}.items():
        with pytest.raises(InputError, match=cause):
            read_image(tmp_path / name)
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="more than 1,000 pixels"):
        read_image(tmp_path / "holes.tif")


@pytest.mark.parametrize("padding_bytes", [8192, 8195])
def test_padded_compressed_dicom_is_read(tmp_path, padding_bytes):
    image = np.kron(GREY, np.ones((5, 5), np.uint16))
    sitk.WriteImage(sitk.GetImageFromArray(image), str(path := tmp_path / "a.dcm"), useCompression=True)
    path.write_bytes(path.read_bytes() + bytes(padding_bytes))
    assert np.array_equal(read_image(path), image)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("write_file", "remedy"),
    [
        (lambda path: path.write_text('<HPS version="1.0"><Packed_geometry/></HPS>'), "3Shape.*STL or PLY"),
        (lambda path: write_dicom(path, np.stack([GREY] * 3), modality="SEG"), "DICOM segmentation.*label map"),
        (lambda path: write_dicom(path, GREY[:, :40], modality="CT"), "CT slices.*label map"),
    ],
)
def test_3d_dicom_files_are_identified(tmp_path, write_file, remedy):
    write_file(path := tmp_path / "a.dcm")
    assert not is_image(path)
    for read in (lambda: read_image(path), lambda: read_parts([path]), lambda: read_parts([tmp_path])):
        with pytest.raises(InputError, match=remedy):
            read()
