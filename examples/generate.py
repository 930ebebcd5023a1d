"""examples/generate.py: continues a text through the shared library, with ctypes alone.

python3 generate.py libnofloat.so MODEL.gguf PROMPT [TOKENS]
"""

import ctypes
import os
import sys
from ctypes import byref, c_char, c_char_p, c_int, c_int32, c_size_t, c_uint32, c_uint64, c_void_p

OnText = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)


class Error(ctypes.Structure):
    _fields_ = (("code", c_int32), ("layer", c_int32), ("number", c_uint64), ("message", c_char * 240))


class Sampling(ctypes.Structure):
    """All zeros is greedy. Fractions are in millionths."""

    _fields_ = (
        ("ignore_eos", c_uint32),
        ("repeat_penalty", c_uint32),
        ("top_k", c_uint32),
        ("top_p", c_uint32),
        ("min_p", c_uint32),
        ("temperature", c_uint32),
        ("seed", c_uint64),
        ("repeat_window", ctypes.c_int32),
        ("presence_penalty", ctypes.c_int32),
        ("frequency_penalty", ctypes.c_int32),
        ("logit_bias", c_void_p),
        ("logit_bias_count", c_size_t),
        ("constraint", c_void_p),
    )


class Generation(ctypes.Structure):
    _fields_ = (
        ("max_tokens", c_uint32),
        ("sampling", Sampling),
        ("stop_strings", c_void_p),
        ("stop_string_count", c_size_t),
        ("stop_tokens", c_void_p),
        ("stop_token_count", c_size_t),
        ("on_token", c_void_p),
        ("on_text", OnText),
        ("user", c_void_p),
        ("on_logits", c_void_p),
    )


def show(_user: int, text: int, size: int) -> int:
    sys.stdout.buffer.write(ctypes.string_at(text, size))
    sys.stdout.buffer.flush()
    return 0


def main(library_path: str, model_path: str, prompt: str, tokens: str = "32") -> None:
    library = ctypes.CDLL(library_path)

    def call(name: str, *arguments: object) -> None:
        error = Error()
        if library[name](*arguments, byref(error)) != 0:
            sys.exit(error.message.decode(errors="replace"))

    model, context = c_void_p(), c_void_p()
    text = os.fsencode(prompt)
    try:
        call("nf_model_load", c_char_p(os.fsencode(model_path)), None, 0, byref(model))
        call("nf_context_create", model, None, 0, byref(context))
        call("nf_prompt", context, c_char_p(text), c_size_t(len(text)), 0)
        call("nf_generate", context, byref(Generation(max_tokens=int(tokens), on_text=OnText(show))), None)
        sys.stdout.buffer.write(b"\n")
    finally:
        library.nf_context_free(context)
        library.nf_model_free(model)


if __name__ == "__main__":
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    main(*sys.argv[1:])
