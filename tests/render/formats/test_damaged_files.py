"""Damaged files raise a UserError that names them, and nothing else, within little memory."""

import gzip
import re
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

import render
from render.common.errors import UserError
from render.splats import checked

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FILES = [f"pcshort.{suffix}" for suffix in ("ply", "compressed.ply", "glb", "sog", "v3.spz", "v4.spz")]
FILES += ["playbot8k.c2.ksplat", "../plant.splat"]


@pytest.fixture(params=FILES)
def sample(request, data_dir, tmp_path):
    source = data_dir / "splats" / "formats" / request.param
    return tmp_path / source.name, source.read_bytes()[: 3200 if source.suffix == ".splat" else None]


def test_empty_cut_off_and_pointer_files(sample):
    path, data = sample
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
    for damaged, words in ((b"", "is empty"), (pointer, "Git LFS pointer"), (data[: len(data) // 2 + 1], "cut off")):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match=f"{path.name}: .*{words}") as error:
            render.load_splats(path)
        assert "\n" not in str(error.value)


def mutate(data, rng):
    """The data cut short, or with a number, a header field or a few bytes changed."""
    data = bytearray(data)
    head = min(len(data), 5200)
    match rng.integers(4):
        case 0:
            del data[rng.integers(len(data)) :]
        case 1 if numbers := list(re.finditer(rb"\d+", data[:head])):
            number = numbers[rng.integers(len(numbers))]
            new = rng.choice([b"0", b"-1", b"7", b"99999999", b"[]"])
            data[number.start() : number.end()] = (
                new if rng.integers(2) else new.ljust(len(number[0]))[: len(number[0])]
            )
        case 2:
            ksplat_section = 4096 if len(data) > 5200 else 0
            at = rng.choice([0, ksplat_section]) + rng.integers(44)
            data[at : at + 4] = rng.choice([b"\xff\xff\xff\xff", b"\x01\x01\x01\x05", b"\x01\x01\x01\x01"])
        case _:
            for at in rng.integers(head if rng.integers(2) else len(data), size=3):
                data[at] = rng.integers(256)
    return bytes(data)


def survives(path):
    """Whether it loads. It must give sound splats, or else name the file."""
    tracemalloc.start()
    try:
        checked(render.load_splats(path), "fuzzed")
        return True
    except UserError as error:
        assert str(error).startswith(str(path.parent)), error
        return False
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 30e6


def test_fuzz(sample):
    path, data = sample
    rng = np.random.default_rng(0)
    loaded = []
    zipped = data.startswith(b"\x1f\x8b")  # its checksum would stop every change
    for _ in range(200):
        path.write_bytes(gzip.compress(mutate(gzip.decompress(data), rng)) if zipped else mutate(data, rng))
        loaded.append(survives(path))
    assert any(loaded) and not all(loaded)


def test_fuzz_a_sog_folder(data_dir, tmp_path):
    zipfile.ZipFile(data_dir / "splats" / "formats" / "pcshort.sog").extractall(tmp_path)
    rng = np.random.default_rng(0)
    files = sorted(tmp_path.iterdir())
    loaded = []
    for file in [*files * 10, *[tmp_path / "meta.json"] * 100]:
        data = file.read_bytes()
        file.write_bytes(mutate(data, rng))
        loaded.append(survives(tmp_path / "meta.json"))
        file.write_bytes(data)
    assert any(loaded) and not all(loaded)


def test_a_claim_of_many_splats_allocates_nothing(tmp_path):
    path = tmp_path / "a.spz"
    path.write_bytes(gzip.compress(struct.pack("<4sIIBBBB", b"NGSP", 3, 99_000_000, 3, 12, 0, 0)))
    assert not survives(path)
