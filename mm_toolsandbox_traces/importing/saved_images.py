"""The images that an imported folder keeps in its own `images/`."""

import os
from pathlib import Path

import xxhash

from ..images.opening import check_image
from ..output import Output
from ..problems import RecordFault
from ..reading.addresses import address_fault, embedded_image, relative_path
from ..sources.stamp import is_inside


class SavedImages:
    def __init__(self, output: Output) -> None:
        self._output = output

    def name(self, addresses: list[str], files: dict[str, Path], model: str) -> tuple[list[str], dict[str, bytes]]:
        """The path for each address, and the bytes to save by path. A file keeps its path where that is free."""
        paths, images = [], dict[str, bytes]()
        for address in addresses:
            if embedded := embedded_image(address):
                address, data = f"{model}/{embedded[0]}", embedded[1]
            elif address in files and (data := _image_bytes(files[address])):
                if not self._is_free(address, data):
                    address = f"{model}/{xxhash.xxh3_128_hexdigest(data)}{files[address].suffix.lower()}"
            else:
                data = b""
            paths.append(address)
            images |= {address: data} if data else {}
        return paths, images

    def save(self, images: dict[str, bytes]) -> None:
        for path, data in images.items():
            if not (self._output.staging / "images" / path).exists():
                self._output.write(f"images/{path}", data)

    def _is_free(self, path: str, data: bytes) -> bool:
        if address_fault(path) or relative_path(path) != path or not is_inside(path):
            return False
        places = (folder / "images" / path for folder in (self._output.staging, self._output.target))
        return all(place.read_bytes() == data for place in places if place.exists())


def _image_bytes(file: Path) -> bytes:
    """Empty unless the file is an image, so that a path in a trace copies nothing else."""
    if not os.path.isfile(file):  # noqa: PTH113 (False for a name that is too long)
        return b""
    try:
        check_image(file)
    except RecordFault:
        return b""
    return file.read_bytes()
