"""Text files are decoded by the engine, as Python would decode them."""

import pytest

import bitlens
from bitlens import _core

TEXT = "café\r\n\n你好 😀\rlast\u2028line"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_file_reads_as_in_text_mode(tmp_path, encoding):
    path = tmp_path / "corpus.txt"
    path.write_bytes(TEXT.encode(encoding))
    assert _core.read_text(path) == TEXT
    with path.open(encoding=encoding) as file:
        assert list(_core.TextLines(str(path))) == [line.removesuffix("\n") for line in file]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16-le"])
def test_other_encodings_are_refused(tmp_path, encoding):
    path = tmp_path / "corpus.txt"
    path.write_bytes("café au lait".encode(encoding))
    for read in (_core.read_text, lambda path: list(_core.TextLines(path))):
        with pytest.raises(bitlens.Error, match=r"corpus\.txt: not UTF-8"):
            read(path)
