"""One layer at one position: its tensors by name, and its part of the cache."""

from dataclasses import dataclass

from .attention import Cache, Entry
from .model import Model
from .norms import centred, norm
from .notation import Vector
from .products import Matrix, linear


def named_norm(model: Model, name: str, x: Vector, extra_bits: int = 0) -> Vector:
    weight, bias = model.tensors[f"{name}.weight"], model.bias(name, len(x))
    return norm(centred(x) if model.like_gpt2 else x, weight, bias, model.epsilon * 4**extra_bits)


@dataclass(frozen=True)
class Layer:
    model: Model
    index: int
    cache: Cache
    entries: dict[str, list[Entry]]  # what each of this layer's heads has kept
    position: int
    fast: bool

    def named(self, name: str) -> str:
        return f"blk.{self.index}.{name}"

    def has(self, tensor: str) -> bool:
        return self.named(tensor) in self.model.tensors

    def matrix(self, name: str, part: int = 0, parts: int = 1) -> Matrix:
        """A whole tensor, or one of a stack of matrices."""
        whole = self.model.matrices[self.named(name)]
        rows = len(whole.rows) // parts
        return whole.part(part * rows, rows)

    def linear(self, name: str, x: Vector, part: int = 0, parts: int = 1) -> Vector:
        return linear(self.matrix(name, part, parts), x, self.fast)

    def norm(self, name: str, x: Vector, extra_bits: int = 0) -> Vector:
        return named_norm(self.model, self.named(name), x, extra_bits)

    def rotate(self, head: Vector) -> Vector:
        if not self.model.has_rope(self.index):
            return head
        rotation = self.model.window_rotation if self.model.window(self.index) else self.model.rotation
        return rotation.rotate(head, self.position)

    def store(self, head: str, entry: Entry) -> list[Entry]:
        """Returns the entries that this position sees."""
        entries = self.entries.setdefault(head, [])
        entries.append(entry)
        window = self.model.window(self.index)
        return entries[-window:] if window else entries
