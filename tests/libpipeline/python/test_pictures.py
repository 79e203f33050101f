"""Pictures as Pillow writes them, against what Pillow makes of them."""

import io
import json
import struct
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin
from sketches import identity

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
    (tmp_path / "m.onnx").write_bytes(identity("uint8", ["h", "w", 3]))
    line = subprocess.check_output([command, "run", "m.onnx", "picture", "-o", "-"], cwd=tmp_path)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert json.loads(line)["outputs"]["y"] == upright.tolist()
    assert upright[0, 0, 0] > 20


def noise(mode, seed=0):
    levels = np.random.default_rng(seed).integers(0, 256, (21, 19, 4), dtype=np.uint8)
    picture = Image.fromarray(levels)
    return (
        picture if mode == "RGBA" else picture.convert("RGB" if mode == "P" else mode).convert(mode)
    )


def saved(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def bmp(header_size, bits, compression, after_header, pixels):
    """2 x 2 pixels, with the top row first."""
    header = struct.pack("<IiiHHI20x", header_size, 2, -2, 1, bits, compression) + after_header
    return b"BM" + struct.pack("<8xI", 14 + len(header)) + header + pixels


def tiled_tiff():
    """10 x 9 pixels of grey and alpha, in a tile of 16 x 16."""
    fields = {
        256: 10,
        257: 9,
        258: 8,
        259: 1,
        262: 1,
        277: 2,
        322: 16,
        323: 16,
        324: 8,
        325: 512,
        338: 2,
    }
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in fields.items())
    tile = bytes(range(256)) * 2
    return b"II*\0" + struct.pack("<I512sH", 520, tile, len(fields)) + entries + bytes(4)


def variety():
    files = {}
    for kind, modes in {
        "WEBP": "RGB RGBA L",
        "BMP": "RGB RGBA L P 1",
        "TIFF": "RGB RGBA L LA P 1 CMYK",
        "GIF": "RGB RGBA L P 1",
        "PPM": "RGB",
    }.items():
        files |= {f"{mode}.{kind}": saved(noise(mode), kind) for mode in modes.split()}
    for kind in ["WEBP", "TIFF", "GIF"]:
        later = [noise("RGB", 1), noise("RGB", 2)]
        files[f"frames.{kind}"] = saved(noise("RGB"), kind, save_all=True, append_images=later)
    for orientation in range(1, 9):
        for kind in ["WEBP", "TIFF"]:
            files[f"turned{orientation}.{kind}"] = saved(noise("RGB"), kind, exif=exif(orientation))
    for method in ["tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"]:
        files[f"{method}.TIFF"] = saved(noise("RGB"), "TIFF", compression=method)
    masks = struct.pack("<4I", 0xFF000000, 0xFF0000, 0xFF00, 0xFF)
    return files | {
        "fax.TIFF": saved(noise("1"), "TIFF", compression="group4"),
        "tiled.TIFF": tiled_tiff(),
        "big.TIFF": saved(noise("RGB"), "TIFF", big_tiff=True),
        "lossless.WEBP": saved(noise("RGBA"), "WEBP", lossless=True, exact=True),
        "xmp.WEBP": saved(noise("RGB"), "WEBP", xmp=XMP.encode()),
        "plain.GIF": saved(noise("P"), "GIF", interlace=False, transparency=3),
        "masks.BMP": bmp(56, 32, 3, masks, bytes(range(16))),
        "gap.BMP": bmp(40, 24, 0, bytes(2), bytes(range(16))),
    }


@pytest.fixture
def decode(command, tmp_path):
    """Gives the pixels of each file, or its error, through a pipeline's `decode_image`."""

    def run(files):
        (tmp_path / "p.yaml").write_text(
            "{stagewise: 1, inputs: [file], outputs: {y: d.image},"
            " modules: {d: {use: decode_image, inputs: {file: file}}}}"
        )
        for name, contents in files.items():
            (tmp_path / name).write_bytes(contents)
        words = [command, "run", "p.yaml", *files, "-o", "-"]
        lines = subprocess.run(words, cwd=tmp_path, capture_output=True, check=False).stdout
        results = {
            line["input"]: line.get("error") or np.array(line["outputs"]["y"])
            for line in map(json.loads, lines.splitlines())
        }
        assert list(results) == list(files)
        return results

    return run


def test_each_format_gives_the_pixels_that_pillow_gives(decode):
    files = variety()
    for name, pixels in decode(files).items():
        expected = ImageOps.exif_transpose(Image.open(io.BytesIO(files[name]))).convert("RGB")
        np.testing.assert_array_equal(pixels, np.asarray(expected), name)


def test_sixteen_bits_are_scaled_and_not_clipped(decode):
    deep = Image.fromarray(np.array([[0, 100 * 257, 65535]], np.uint16))
    assert decode({"deep": saved(deep, "TIFF")})["deep"][0, :, 0].tolist() == [0, 100, 255]


def test_a_truncated_file_is_refused(decode):
    truncated = {
        name: file[: len(file) * 3 // 4] for name, file in variety().items() if "frames" not in name
    }
    for name, error in decode(truncated).items():
        assert "cannot decode" in str(error), name


def test_what_cannot_be_read_rightly_is_refused_by_name(decode):
    files = {
        "floats": saved(noise("F"), "TIFF"),
        "thumbnail": saved(noise("RGB"), "TIFF", tiffinfo={254: 1}),
        "run-length": bmp(40, 8, 1, bytes(1024), bytes(8)),
        "250 million": b"GIF89a\xff\xff\xff\xff" + saved(noise("P"), "GIF")[10:],
    }
    for name, error in decode(files).items():
        assert name in error
