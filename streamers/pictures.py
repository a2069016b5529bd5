"""Turns a picture's file into the pixels that a model is shown, and those into a `Picture`.

Such a `Picture` has nothing but pixels, so where a photo was taken is neither stored nor sent on.
"""

import io
import os
import re
import struct
import warnings
from pathlib import Path
from typing import Any, BinaryIO

from PIL import Image, ImageChops, ImageFilter, ImageOps

from .chat.messages import Picture
from .errors import StreamersError

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
MAX_BYTES = 200_000_000
MAX_PIXELS = 120_000_000
KEPT_PIXELS = 4_000_000
"""A larger picture is shrunk to this many, which is more than models read."""

_HEIC = re.compile(rb"(?s)....ftyp(hei[cx]|hev[cx]|m[is]f1)")
_PHOTO_FORMATS = ("JPEG", "MPO", "HEIF", "AVIF")
_MAX_PNG_BYTES = 3_000_000  # a larger one is a photo too
_MAX_JPEG_SIDE = 65_500
_JPEG_QUALITY = 92
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error)

_BACKGROUNDS = (255, 0, 128)  # white, black and grey, in order of preference
_LEGIBLE_CONTRAST = 64
_FAINTEST_ALPHA = 32


def read_picture(path: str | os.PathLike[str]) -> Picture:
    """The picture in a file, upright and without its metadata. A bad one raises StreamersError."""
    with Path(path).open("rb") as file:
        return picture_in(file, str(path))


def picture_in(file: BinaryIO, name: str) -> Picture:
    """The same for an open file. Errors call it `name`."""
    data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise StreamersError(f"{name} is over the limit of {MAX_BYTES // 10**6} MB for a picture.")
    image = _decoded(data, name)
    return picture_of(_as_shown(image), is_photo=image.format in _PHOTO_FORMATS)


def cleaned(picture: Picture, name: str = "the picture") -> Picture:
    """A picture that another program put in a message, as `read_picture` would give it."""
    return Picture(picture_in(io.BytesIO(picture.to_bytes()), name).url, picture.at)


def picture_of(image: Image.Image, is_photo: bool = False) -> Picture:
    """Encode RGB pixels. A screenshot or a drawing loses nothing."""
    image.info.clear()  # Pillow would write some of it
    if not is_photo:
        png = io.BytesIO()
        image.save(png, "PNG", compress_level=2)
        if png.tell() <= _MAX_PNG_BYTES or max(image.size) > _MAX_JPEG_SIDE:
            return Picture.from_bytes(png.getvalue(), "image/png")
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=_JPEG_QUALITY)
    return Picture.from_bytes(jpeg.getvalue(), "image/jpeg")


def upright_rgb(data: bytes) -> Image.Image:
    """Decode a picture as a viewer would show it. A bad one raises StreamersError."""
    return _as_shown(_decoded(data, "the picture"))


def too_many_pixels(name: str) -> StreamersError:
    return StreamersError(f"{name} is over the limit of {MAX_PIXELS:,} pixels. Make it smaller.")


def _decoded(data: bytes, name: str) -> Image.Image:
    """The picture, or an animation's first frame, turned as its EXIF says."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")  # of odd metadata, and of size
            image = Image.open(io.BytesIO(data), formats=_formats_for(data))
            if image.width * image.height > MAX_PIXELS:
                raise too_many_pixels(name)
            if image.format == "TIFF" and getattr(image, "is_animated", False):
                raise StreamersError(f"{name} is a TIFF of several pages. Save it as a PDF.")
            image.draft(None, _kept_size(image))  # a JPEG can skip the detail that would be lost
            image.getexif()
            image.info.pop("exif", None)  # or Pillow would rewrite it, and fail on a damaged tag
            ImageOps.exif_transpose(image, in_place=True)
    except Image.DecompressionBombError:
        raise too_many_pixels(name) from None
    except _DECODING_ERRORS:
        raise StreamersError(
            f"{name} is damaged or cut short, or in a format that is not read here. "
            "Save it again as PNG or JPEG."
        ) from None
    return image


def _formats_for(data: bytes) -> tuple[str, ...]:
    if not _HEIC.match(data):
        return FORMATS
    import pillow_heif

    pillow_heif.register_heif_opener()
    return (*FORMATS, "HEIF")


def _kept_size(image: Image.Image) -> tuple[int, int]:
    scale = min(1.0, (KEPT_PIXELS / (image.width * image.height)) ** 0.5)
    return max(1, int(image.width * scale)), max(1, int(image.height * scale))


def _as_shown(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _in_eight_bits(image)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    image = image.convert(mode).resize(_kept_size(image))
    if mode == "RGB":
        return image
    shown = Image.new("RGB", image.size, (_background_for(image),) * 3)
    shown.paste(image, mask=image)
    return shown


def _in_eight_bits(grey: Image.Image) -> Image.Image:
    """Pillow would make all levels above 255 white. Beyond 16 bits, only the brightest is."""
    levels = grey.convert("F")
    white: Any = 0xFFFF if grey.mode.startswith("I;16") else levels.getextrema()[1] or 1
    return levels.point(lambda level: level * (255 / white)).convert("L")


def _background_for(image: Image.Image) -> int:
    """The level of grey that hides the least of what borders on transparency, such as letters."""
    alpha = image.getchannel("A")
    is_visible = alpha.point(lambda level: 255 if level >= _FAINTEST_ALPHA else 0)
    is_near_a_gap = ImageChops.invert(alpha.filter(ImageFilter.BoxBlur(1)))
    counts = image.convert("L").histogram(ImageChops.darker(is_visible, is_near_a_gap))

    def hidden_by(background: int) -> int:
        darkest = max(0, background - _LEGIBLE_CONTRAST)
        return sum(counts[darkest : background + _LEGIBLE_CONTRAST])

    return min(_BACKGROUNDS, key=hidden_by)
