"""The tokens that a constraint allows. It keeps every parse as a stack, and tries every token."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

Ranges = tuple[tuple[int, int], ...]
SCALARS: Ranges = ((0, 0xD7FF), (0xE000, 0x10FFFF))


@dataclass(frozen=True)
class Vocabulary:
    texts: list[bytes]  # empty for a token with no text
    controls: dict[int, bytes]  # their names
    ends: set[int]

    def text(self, token: int) -> bytes:
        return b"" if token in self.ends or token in self.controls else self.texts[token]

    def control(self, name: str) -> int | None:
        return next((token for token, text in self.controls.items() if text == name.encode()), None)


@dataclass(frozen=True)
class Characters:
    ranges: Ranges
    negated: bool = False

    def meets(self, first: int, last: int) -> bool:
        """Whether it matches any of these code points. Its answer changes only at the edge of a range."""
        edges = {first, 0xE000} | {low for low, _ in self.ranges} | {high + 1 for _, high in self.ranges}
        return any(first <= c <= last and within(SCALARS, c) and within(self.ranges, c) != self.negated for c in edges)


@dataclass(frozen=True)
class Tokens:
    ranges: Ranges
    negated: bool = False


@dataclass(frozen=True)
class Either:
    alternatives: tuple["Stack", ...]


@dataclass(frozen=True)
class Repeat:
    body: "Item"
    low: int
    high: int | None


Item = Characters | Tokens | Either | Repeat | str  # a str is a rule's name
Stack = tuple[Item, ...]  # what is still to be read


def within(ranges: Ranges, value: int) -> bool:
    return any(low <= value <= high for low, high in ranges)


def literal(text: str) -> Either:
    return Either((tuple(Characters(((ord(c), ord(c)),)) for c in text),))


class Parser:
    """Reads GBNF. It trusts the text."""

    CHARACTER = r"\\x\w\w|\\u\w{4}|\\U\w{8}|\\.|[^\\]"
    WORD = re.compile(
        r'"(?:\\.|[^"\\])*"|\[(?:\\.|[^]\\])*]|!?<[^>]*>|\{[^}]*}|#[^\r\n]*|::=|[A-Za-z0-9_-]+|\S', re.DOTALL
    )

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self.words = [word for word in self.WORD.findall(text.removeprefix("\ufeff")) if word[0] != "#"][::-1]
        self.vocabulary = vocabulary
        self.named: Ranges = ()
        self.rules: dict[str, Either] = {}
        while self.words:
            name, _ = self.words.pop(), self.words.pop()
            self.rules[name] = self.alternatives()

    def alternatives(self) -> Either:
        found: list[list[Item]] = [[]]
        while self.words and self.words[-1] != ")" and self.words[-2:-1] != ["::="]:
            word = self.words.pop()
            if word == "|":
                found.append([])
            elif word[0] in "*+?{":
                bounds = {"*": "0,", "+": "1,", "?": "0,1"}.get(word, word[1:-1]).split(",")
                found[-1][-1] = Repeat(found[-1][-1], int(bounds[0]), int(bounds[-1]) if bounds[-1].strip() else None)
            else:
                found[-1].append(self.item(word))
        return Either(tuple(map(tuple, found)))

    @staticmethod
    def code(written: str) -> int:
        if len(written) > 2:
            return int(written[2:], 16)
        return ord({r"\t": "\t", r"\n": "\n", r"\r": "\r"}.get(written, written[-1]))

    def item(self, word: str) -> Item:
        if word == "(":
            group = self.alternatives()
            self.words.pop()
            return group
        if word[0] == '"':
            return literal("".join(chr(self.code(c)) for c in re.findall(self.CHARACTER, word[1:-1])))
        if word[0] == "[":
            pairs = re.findall(f"({self.CHARACTER})(?:-({self.CHARACTER}))?", word[1:-1].removeprefix("^"))
            ranges = tuple((self.code(low), self.code(high or low)) for low, high in pairs)
            return Characters(ranges, word[1] == "^") if ranges else literal("")
        if word[0] in "!<":
            terminal = Tokens(self.token_ranges(word.removeprefix("!")), word[0] == "!")
            self.named += terminal.ranges
            return terminal
        return Characters(SCALARS) if word == "." else word

    def token_ranges(self, word: str) -> Ranges:
        if word.startswith("<["):
            return tuple((int(part.split("-")[0]), int(part.split("-")[-1])) for part in word[2:-2].split(","))
        token = self.vocabulary.control(word)
        token = self.vocabulary.texts.index(word.encode()) if token is None else token
        return ((token, token),)


def split_utf8(data: bytes) -> tuple[str, bytes, tuple[int, int]] | None:
    """The whole characters, the bytes after them, and the lowest and highest character that those can become."""
    try:
        return data.decode(), b"", (1, 0)
    except UnicodeDecodeError as error:
        text, rest = data[: error.start].decode(), data[error.start :]
    codes = []
    for second, filler, size in product(b"\x80\x8f\x90\x9f\xa0\xbf", b"\x80\xbf", range(len(rest) + 1, 5)):
        whole = (rest + bytes([second, filler, filler]))[:size].decode(errors="ignore")
        if len(whole) == 1 and whole.encode().startswith(rest):
            codes.append(ord(whole))
    return (text, rest, (min(codes), max(codes))) if codes else None


class Constraint:
    def __init__(
        self,
        vocabulary: Vocabulary,
        grammar: str | None = None,
        choices: Sequence[str] = (),
        start_after: str = "",
        opening: str = "",
        start_gap: int = 0,
        start_optional: bool = False,
    ) -> None:
        self.vocabulary = vocabulary
        parsed = Parser(grammar or "", vocabulary)
        self.named = parsed.named
        self.rules = parsed.rules or {"root": Either(tuple((literal(choice),) for choice in choices))}
        reply: Item = "root"
        if start_after:
            reply = self.add_free_text(start_after, start_gap, start_optional)
        if opening:
            reply = Either((("root",), (self.marker(opening), reply)))
        self.productive: set[str] = set()
        while more := {name for name, rule in self.rules.items() if self.matches_any(rule)} - self.productive:
            self.productive |= more
        self.stacks = self.expand({(reply,)})
        self.unfinished = b""  # of a character

    def marker(self, text: str) -> Item:
        token = self.vocabulary.control(text)
        return literal(text) if token is None else Tokens(((token, token),))

    def add_free_text(self, marker: str, gap: int, optional: bool) -> Item:
        """The rule "~x" is free text that ends with x, the longest start of the marker that it ends with."""
        answer = (Repeat(Characters(((9, 10), (13, 13), (32, 32))), 0, gap), "root")
        stop: tuple[Stack, ...] = ((),) if optional else ()
        if self.vocabulary.control(marker) is not None:
            self.rules["~"] = Either(((Characters(SCALARS), "~"), (self.marker(marker), *answer), *stop))
            return "~"
        starts = [marker[:size] for size in range(len(marker) + 1)]
        others = Characters(tuple((ord(c), ord(c)) for c in marker), negated=True)
        for start in starts[:-1]:
            steps = ((literal(c), "~" + max(filter((start + c).endswith, starts), key=len)) for c in set(marker))
            self.rules["~" + start] = Either(((others, "~"), *steps, *stop))
        self.rules["~" + marker] = Either((answer,))
        return "~"

    def matches_any(self, item: Item) -> bool:
        if isinstance(item, Either):
            return any(all(map(self.matches_any, stack)) for stack in item.alternatives)
        if isinstance(item, Repeat):
            return item.low == 0 or self.matches_any(item.body)
        if isinstance(item, str):
            return item in self.productive
        return isinstance(item, Tokens) or item.meets(0, 0x10FFFF)

    def expand(self, stacks: set[Stack]) -> set[Stack]:
        """All that these become before anything is read: each is empty, or starts with a terminal."""
        seen: set[Stack] = set()
        pending = list(stacks)
        while pending:
            stack = pending.pop()
            if stack in seen:
                continue
            seen.add(stack)
            head, rest = stack[0] if stack else None, stack[1:]
            if isinstance(head, str):
                pending.append((self.rules[head], *rest))
            elif isinstance(head, Either):
                pending += [start + rest for start in head.alternatives if all(map(self.matches_any, start))]
            elif isinstance(head, Repeat):
                if head.low == 0:
                    pending.append(rest)
                if head.high != 0 and self.matches_any(head.body):
                    again = Repeat(head.body, max(head.low - 1, 0), None if head.high is None else head.high - 1)
                    pending.append((head.body, again, *rest))
        return {stack for stack in seen if not stack or isinstance(stack[0], Characters | Tokens)}

    def after(self, token: int) -> tuple[set[Stack], bytes]:
        if token in self.vocabulary.ends:
            return {()} if self.may_end() else set(), b""
        data = self.vocabulary.text(token)
        parts = split_utf8(self.unfinished + data)
        if parts is None:
            return set(), b""
        text, unfinished, possible = parts

        def reading(stacks: set[Stack], first: int, last: int) -> set[Stack]:
            return {s for s in stacks if s and isinstance(s[0], Characters) and s[0].meets(first, last)}

        stacks = self.stacks if data and not within(self.named, token) else set()
        for character in text:
            stacks = self.expand({stack[1:] for stack in reading(stacks, ord(character), ord(character))})
        if unfinished:
            return reading(stacks, *possible), unfinished
        for stack in self.stacks if not self.unfinished else ():
            head = stack[0] if stack else None
            if isinstance(head, Tokens) and within(head.ranges, token) != head.negated and (data or not head.negated):
                stacks = stacks | self.expand({stack[1:]})
        return stacks, b""

    def allowed(self) -> set[int]:
        return {token for token in range(len(self.vocabulary.texts)) if self.after(token)[0]}

    def advance(self, token: int) -> None:
        self.stacks, self.unfinished = self.after(token)

    def may_end(self) -> bool:
        return () in self.stacks

    def must_end(self) -> bool:
        return self.stacks == {()}
