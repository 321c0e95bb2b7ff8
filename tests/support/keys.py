"""Public keys that make a config write large. They open nothing."""

import base64
import struct


def _rsa_4096(number):
    fields = (b"ssh-rsa", b"\1\0\1", b"\0\xc1" + bytes([number]) * 511)
    blob = b"".join(struct.pack(">I", len(field)) + field for field in fields)
    return f"ssh-rsa {base64.b64encode(blob).decode()}"


TWO_RSA_KEYS = [_rsa_4096(251), _rsa_4096(253)]
