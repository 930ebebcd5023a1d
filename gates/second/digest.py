"""The chain of hashes that names a run."""

import struct
from hashlib import sha256

from .notation import Vector


def start(version: int, mode_number: int) -> bytes:
    return sha256(struct.pack("<IB", version, mode_number)).digest()


def after_prompt_token(digest: bytes, token: int) -> bytes:
    return sha256(digest + struct.pack("<iB", token, 0)).digest()


def after_generated_token(digest: bytes, token: int, logit: int, head_input: Vector) -> bytes:
    return sha256(digest + struct.pack(f"<iBi{len(head_input)}q", token, 1, logit, *head_input)).digest()
