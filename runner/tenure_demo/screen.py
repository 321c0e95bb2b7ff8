"""A tiny VNC server (RFC 6143) for the demo, whose guests have no screen. It echoes what is typed.

It takes any password, and draws in greys only, which are the same in each 32-bit pixel format.
"""

import socketserver
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_COLUMNS, _ROWS, _SCALE = 60, 24, 4
_WIDTH, _HEIGHT = (_COLUMNS + 2) * 4 * _SCALE, (_ROWS + 1) * 7 * _SCALE
_PIXEL_FORMAT = struct.pack(">4B3H3B3x", 32, 24, 0, 1, 255, 255, 255, 16, 8, 0)
_GREETING = ("", "This is a stand-in: no real guest runs here.", "Type, and it echoes.", "", "> ")
_ENTER, _BACKSPACE = 0xFF0D, 0xFF08
# Each letter is five rows of three pixels, and each row is one octal digit.
_SHAPES = """
    25755 65656 34443 65556 74647 74644 34553 55755 72227 11152 55655 44447 57755 65555 25552 65644
    25573 65655 34216 72222 55557 55552 55775 55255 55222 71247 75557 26227 61247 61216 55711 74616
    34757 71222 75757 75716 00000 00002 00024 02020 00700 42124 00007
"""
_FONT = dict(zip("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 .,:->_", _SHAPES.split(), strict=True))
_UNKNOWN = "61202"
_DOTS = {
    str(bits): b"".join(bytes([200 * int(bit)]) * 4 * _SCALE for bit in f"{bits:03b}0")
    for bits in range(8)
}


class _Viewer(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        with suppress(OSError, struct.error):
            for greeting, answer_bytes in (
                (b"RFB 003.008\n", 12),
                (b"\x01\x02", 1),
                (bytes(16), 16),
                (bytes(4), 1),
            ):
                self.wfile.write(greeting)
                self._read(f"{answer_bytes}x")
            self.wfile.write(struct.pack(">HH16sI", _WIDTH, _HEIGHT, _PIXEL_FORMAT, 0))
            self._serve()

    def _serve(self) -> None:
        lines, shown, is_wanted = list(_GREETING), list[str](), False
        while True:
            match self._read("B"):
                case (0,):
                    self._read("19x")
                case (2,):
                    self._read(f"{4 * self._read('xH')[0]}x")
                case (3,):
                    is_wanted, shown = True, shown if self._read("?8x")[0] else []
                case (4,):
                    is_down, key = self._read("?2xI")
                    lines = _after_key(lines, key) if is_down else lines
                case (5,):
                    self._read("5x")
                case _:
                    return
            wanted = [*lines[:-1], lines[-1] + "_", *[""] * (_ROWS - len(lines))]
            if is_wanted and wanted != shown:
                changed = [n for n, line in enumerate(wanted) if shown[n : n + 1] != [line]]
                strips = b"".join(_strip(row, wanted[row]) for row in changed)
                self.wfile.write(struct.pack(">BxH", 0, len(changed)) + strips)
                shown, is_wanted = wanted, False

    def _read(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(f">{layout}", self.rfile.read(struct.calcsize(f">{layout}")))


def _after_key(lines: list[str], key: int) -> list[str]:
    if key == _ENTER:
        return [*lines, "> "][-_ROWS:]
    if key == _BACKSPACE:
        return [*lines[:-1], lines[-1][:-1]]
    return [*lines[:-1], (lines[-1] + chr(key))[: _COLUMNS - 1]] if key < 0x7F else lines


def _strip(row: int, text: str) -> bytes:
    """One line of text, as a rectangle in the raw encoding."""
    shapes = [_FONT.get(letter, _UNKNOWN) for letter in f" {text.upper()}".ljust(_COLUMNS + 2)]
    pixels = (b"".join(_DOTS[shape[y]] for shape in shapes) * _SCALE for y in range(5))
    return struct.pack(">4Hi", 0, row * 7 * _SCALE, _WIDTH, 5 * _SCALE, 0) + b"".join(pixels)


@contextmanager
def echoing_screen() -> Iterator[int]:
    """Serve on loopback for the length of the block, and give the port."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Viewer) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
