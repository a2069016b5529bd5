"""Pictures as cameras and screenshot tools save them."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageDraw

from streamers import StreamersError, pictures
from streamers.documents.reading import kind_of
from streamers.pictures import read_picture, upright_rgb

DARK, LIGHT = 40, 200


def halves():
    """Dark on the left, and light on the right."""
    image = Image.new("RGB", (64, 32), (LIGHT,) * 3)
    image.paste((DARK,) * 3, (0, 0, 32, 32))
    return image


def sixteen_bits():
    return Image.fromarray(np.asarray(halves().convert("L"), np.uint16) * 257)


def saved(image, kind, **options):
    pillow_heif.register_heif_opener()
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(data):
        (file := tmp_path / "picture").write_bytes(data)
        assert kind_of(file) == "picture"
        return read_picture(file).to_bytes()

    return read


def assert_is_halves(data):
    grey = Image.open(io.BytesIO(data)).convert("L")
    assert grey.size == (64, 32)
    assert [grey.getpixel((x, 16)) for x in (8, 56)] == pytest.approx([DARK, LIGHT], abs=12)


ANIMATED = {"save_all": True, "append_images": [Image.new("RGB", (64, 32), "red")]}
KINDS = {
    **{kind: lambda kind=kind: saved(halves(), kind) for kind in (*pictures.FORMATS, "HEIF")},
    "progressive": lambda: saved(halves(), "JPEG", progressive=True),
    "CMYK": lambda: saved(halves().convert("CMYK"), "JPEG"),
    "palette": lambda: saved(halves().quantize(), "PNG"),
    "16-bit PNG": lambda: saved(sixteen_bits(), "PNG"),
    "16-bit TIFF": lambda: saved(sixteen_bits(), "TIFF"),
    "odd EXIF": lambda: saved(halves(), "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xff"),
    **{
        f"animated {kind}": lambda kind=kind: saved(halves(), kind, **ANIMATED)
        for kind in ("GIF", "WEBP", "PNG", "MPO")
    },
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_file_gives_the_same_picture(read, kind):
    assert_is_halves(read(KINDS[kind]()))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_a_photo_is_turned_upright_and_loses_its_metadata(read, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "Harbour Street"}
    on_its_side = halves().transpose(Image.Transpose.ROTATE_90)
    data = saved(on_its_side, kind, exif=exif.tobytes(), comment="Harbour", xmp=b"<a>Harbour</a>")
    assert b"Harbour" in data
    kept = read(data)
    assert_is_halves(kept)
    assert b"Harbour" not in kept and not Image.open(io.BytesIO(kept)).getexif()


def test_a_damaged_tag_does_not_keep_a_photo_from_being_turned(read):
    turned = struct.pack("<HHII", ExifTags.Base.Orientation, 3, 1, 6)
    text_for_a_number = struct.pack("<HHI4s", ExifTags.Base.XResolution, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + turned + text_for_a_number + bytes(4)
    on_its_side = halves().transpose(Image.Transpose.ROTATE_90)
    assert_is_halves(read(saved(on_its_side, "JPEG", exif=exif, dpi=(72, 72))))


@pytest.mark.parametrize("inks", [[0], [255], [128], [0, 255]])
@pytest.mark.parametrize("hidden", [0, 255])
def test_text_on_transparency_stays_legible(inks, hidden):
    image = Image.new("RGBA", (120, 60), (hidden, hidden, hidden, 0))
    for line, ink in enumerate(inks):
        ImageDraw.Draw(image).rectangle((10, 10 + 20 * line, 100, 12 + 20 * line), (ink,) * 3)
    shown = upright_rgb(saved(image, "PNG")).convert("L")
    for line, ink in enumerate(inks):
        assert shown.getpixel((50, 11 + 20 * line)) == ink
        assert abs(shown.getpixel((0, 0)) - ink) >= 127


def test_a_screenshot_loses_nothing_and_a_large_photo_is_shrunk(read, monkeypatch):
    assert upright_rgb(read(saved(halves(), "PNG"))).tobytes() == halves().tobytes()
    monkeypatch.setattr(pictures, "KEPT_PIXELS", 64 * 32)
    assert_is_halves(read(saved(halves().resize((320, 160)), "JPEG")))


@pytest.mark.parametrize("kind", [*pictures.FORMATS, "HEIF"])
def test_a_file_that_is_cut_short_is_refused(read, kind):
    data = saved(Image.effect_noise((96, 96), 60).convert("RGB"), kind)
    with pytest.raises(StreamersError, match="picture is damaged or cut short"):
        read(data[: len(data) * 3 // 4])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [12_000, 60_000])
def test_too_many_pixels_are_refused_by_the_header(read, side):
    data = saved(halves(), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(StreamersError, match="limit of 120,000,000 pixels"):
        read(data[:12] + header + zlib.crc32(header).to_bytes(4) + data[33:])


def test_no_page_of_a_tiff_is_lost_in_silence(read):
    with pytest.raises(StreamersError, match="several pages"):
        read(saved(halves(), "TIFF", save_all=True, append_images=[halves()]))
