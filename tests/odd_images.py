"""Images as cameras, scanners and editors save them. Each shows the same invented picture: dark at the top left."""

import struct

from PIL import Image, ImageChops

from tests.invented import read_jsonl, record, turns, write_dataset

SIZE = (96, 64)
DARK, LIGHT = 40, 255


def picture(mode="RGB", dark=DARK, light=LIGHT):
    image = Image.new("L" if mode in ("RGB", "P", "CMYK") else mode, SIZE, light)
    image.paste(Image.new(image.mode, (32, 32), dark))
    return image.convert(mode)


def turned(orientation=6):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


def with_late_exif(path):
    """Move a PNG's EXIF behind its pixels, where Pillow finds it only as it decodes them."""
    data = path.read_bytes()
    start = data.index(b"eXIf") - 4
    end = start + 12 + int.from_bytes(data[start : start + 4], "big")
    path.write_bytes(data[:start] + data[end:-12] + data[start:end] + data[-12:])


def write_odd_images(folder):
    """Write the images, and a source with a run for each. Return the source."""
    images = folder / "images"
    images.mkdir(parents=True)
    sideways = picture().transpose(Image.Transpose.ROTATE_90)
    tags = struct.pack("<HHI4s", 274, 3, 1, b"\6") + struct.pack("<HHI4s", 282, 2, 3, b"96")
    frames = {"save_all": True, "append_images": [Image.new("RGB", SIZE)]}
    picture().save(images / "plain.png")
    picture().save(images / "plain.jpg", exif=turned(1))
    picture().convert("RGBA").save(images / "opaque.png")
    sideways.save(images / "rotated.jpg", exif=turned())
    sideways.save(images / "rotated.tiff", exif=turned())
    sideways.save(images / "late_exif.png", exif=turned())
    with_late_exif(images / "late_exif.png")
    sideways.save(images / "bad_exif.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4))
    picture().save(images / "no_tiff_exif.png", exif=b"Exif\0\0not a header")
    picture("I;16", DARK * 257, 65535).save(images / "deep.png")
    picture("F", DARK / 255, 1).save(images / "float.tiff")
    picture("RGBA", (DARK, DARK, DARK, 255), (0, 0, 0, 0)).save(images / "transparent.png")
    picture("L", light=0).save(images / "keyed.png", transparency=0)
    picture("CMYK").save(images / "print.jpg")
    picture().save(images / "phone.jpg", "MPO", **frames)
    picture().save(images / "moving.gif", **frames)
    picture().save(images / "moving.png", **frames)
    picture().save(images / "small.webp", lossless=True)
    picture().save(images / "profile.png", icc_profile=bytes(1_300_000))
    said = turns(("user", "<ImageHere> Where is it dark?"), ("assistant", "At the top left."))
    names = sorted(path.name for path in images.iterdir())
    return write_dataset(folder, [record(name, "big", image=[name], conversations=said) for name in names])


def check_is_the_picture(image, name):
    difference = ImageChops.difference(image.convert("RGB"), picture())
    assert image.size == SIZE and max(high for _, high in difference.getextrema()) <= 2, name


def check_trainer_sees_the_pixels(folder, to, load_image):
    """`load_image` is the trainer's own way from a path in a row to an image."""
    import mm_toolsandbox_traces as mmts

    source = write_odd_images(folder / "in")
    loaded = mmts.load_dataset(source, split="train", image_dir=source / "images")
    mmts.export(source, to=to, out=folder / "out", tools="none")
    rows = read_jsonl(folder / "out/sft.jsonl")
    assert len(rows) == len(loaded)
    for row, expected in zip(rows, loaded, strict=True):
        seen = load_image(row["images"][0])
        check_is_the_picture(seen, expected["scenario"])
        assert seen.convert("RGB").tobytes() == expected["images"][0].convert("RGB").tobytes()
