"""Runs GGUF language models with integers alone, so that every machine gives the same bits.

>>> with nofloat.Model("model.gguf") as model:
...     print(model.generate("Once upon a time", max_tokens=16).text)
"""

from ._errors import ArgumentError, Error, ModelError, RangeError, ResourceError
from ._model import Model, Stream
from ._options import ChatOptions, Message, Options, Prompt
from ._program import Server, fetch, program
from ._results import (
    Completion,
    Delta,
    Embeddings,
    Logits,
    Logprob,
    Matrix,
    ModelInfo,
    Ranking,
    Reply,
    Score,
    ToolCall,
)

__all__ = [
    "ArgumentError",
    "ChatOptions",
    "Completion",
    "Delta",
    "Embeddings",
    "Error",
    "Logits",
    "Logprob",
    "Matrix",
    "Message",
    "Model",
    "ModelError",
    "ModelInfo",
    "Options",
    "Prompt",
    "RangeError",
    "Ranking",
    "Reply",
    "ResourceError",
    "Score",
    "Server",
    "Stream",
    "ToolCall",
    "fetch",
    "program",
]
