"""Pictures with metadata as Pillow writes it, against what Pillow makes of them."""

import io
import json
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin
from sketches import model, port

XMP = '<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


def exif(orientation):
    block = Image.Exif()
    block[0x0112] = orientation
    return block.tobytes()


def png_text(keyword, text):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt(keyword, text, zip=True)
    return chunks


PROFILE = f"\nexif\n{len(exif(8)):8}\n{exif(8).hex()}\n"
SAVINGS = {
    "XMP alone": {"format": "JPEG", "xmp": XMP.encode()},
    "EXIF against XMP": {"format": "JPEG", "xmp": XMP.encode(), "exif": exif(3)},
    "XMP in a PNG": {"format": "PNG", "pnginfo": png_text("XML:com.adobe.xmp", XMP)},
    "ImageMagick's EXIF": {"format": "PNG", "pnginfo": png_text("Raw profile type exif", PROFILE)},
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_picture_is_turned_as_pillow_turns_it(saving, command, tmp_path):
    stored = np.repeat(np.arange(24, dtype=np.uint8).reshape(4, 6, 1) * 10, 3, axis=2)
    file = io.BytesIO()
    Image.fromarray(stored).save(file, **SAVINGS[saving])
    (tmp_path / "picture").write_bytes(file.getvalue())
    ports = [[port(name, "uint8", ["h", "w", 3])] for name in "xy"]
    (tmp_path / "m.onnx").write_bytes(model([("Identity", "x", "y")], *ports))
    line = subprocess.check_output([command, "run", "m.onnx", "picture", "-o", "-"], cwd=tmp_path)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert json.loads(line)["outputs"]["y"] == upright.tolist()
    assert upright[0, 0, 0] > 20
