"""Dumps each step of a Hugging Face transformers model as a .npy file, for `nofloat diff`.

    python examples/dump_transformers.py HuggingFaceTB/SmolLM2-135M-Instruct dumps -p "The capital of France is"
    nofloat diff -m model.gguf --dumps dumps

It runs in float32, and needs torch and transformers. It knows models laid out like Llama, Gemma 3, DeepSeek and GPT-2.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers

# For each module of a layer, the steps that are its input and its output.
Steps = dict[str, tuple[str | None, str | None]]
LLAMA: Steps = {
    "input_layernorm": (None, "attn_norm"),
    "self_attn.q_proj": (None, "q"),
    "self_attn.k_proj": (None, "k"),
    "self_attn.v_proj": (None, "v"),
    "self_attn.q_a_proj": (None, "q_latent"),
    "self_attn.q_a_layernorm": (None, "q_latent_norm"),
    "self_attn.q_b_proj": (None, "q"),
    "self_attn.kv_a_proj_with_mqa": (None, "kv_latent"),
    "self_attn.kv_a_layernorm": (None, "latent_norm"),
    "self_attn.o_proj": ("attention", "attn_output"),
    "post_attention_layernorm": ("attn_residual", "ffn_norm"),
    "mlp.gate_proj": (None, "gate"),
    "mlp.up_proj": (None, "up"),
    "mlp.down_proj": ("activation", "down"),
    "mlp.shared_experts.gate_proj": (None, "gate"),
    "mlp.shared_experts.up_proj": (None, "up"),
    "mlp.shared_experts.down_proj": ("activation", "down"),
}
GEMMA3: Steps = LLAMA | {
    "post_attention_layernorm": (None, "attn_output_norm"),
    "pre_feedforward_layernorm": ("attn_residual", "ffn_norm"),
    "post_feedforward_layernorm": (None, "ffn_output_norm"),
}
GPT2: Steps = {
    "ln_1": (None, "attn_norm"),
    "attn.c_attn": (None, "qkv"),
    "attn.c_proj": ("attention", "attn_output"),
    "ln_2": ("attn_residual", "ffn_norm"),
    "mlp.c_fc": (None, "up"),
    "mlp.c_proj": ("activation", "down"),
}

# These rotate dimension j of a head with j + half. Their GGUF files rotate 2j with 2j + 1 instead, and to make up for
# it the converter interleaves the two halves of each head's rows of Q and K.
INTERLEAVED_MODELS = {"llama", "mistral", "mixtral"}
INTERLEAVED_STEPS = {"q", "k", "q_rotated", "k_rotated"}


class Dumper:
    def __init__(self, model: transformers.PreTrainedModel, folder: Path, tokens: int) -> None:
        self.model, self.folder, self.tokens = model, folder, tokens
        self.layer: int | None = None

    def save(self, step: str | None, values: torch.Tensor) -> None:
        """Takes values whose first axis, after any batch, is the position."""
        if step is None:
            return
        rows = values.reshape(self.tokens, -1)
        if step == "qkv":
            for name, part in zip("qkv", rows.chunk(3, dim=1), strict=True):
                self.save(name, part)
            return
        config = self.model.config
        if step in INTERLEAVED_STEPS and config.model_type in INTERLEAVED_MODELS:
            heads = config.num_attention_heads if step.startswith("q") else config.num_key_value_heads
            rows = rows.reshape(self.tokens, heads, 2, -1).transpose(2, 3).flatten(1)
        if step == "attn_weights":
            rows = rows.reshape(self.tokens, -1, self.tokens)
        prefix = "" if self.layer is None else f"blk.{self.layer}."
        np.save(self.folder / f"{prefix}{step}.npy", rows.contiguous().numpy())

    def watch(self, module: torch.nn.Module, before: str | None, after: str | None) -> None:
        module.register_forward_pre_hook(lambda _, inputs: self.save(before, inputs[0]))
        module.register_forward_hook(lambda _, inputs, output: self.save(after, output))

    def watch_layer(self, index: int, layer: torch.nn.Module, steps: Steps) -> None:
        def enter(_: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
            self.save("embedding" if index == 0 else None, inputs[0])
            self.layer = index

        def leave(_: torch.nn.Module, inputs: object, output: torch.Tensor) -> None:
            self.save("ffn_residual", output[0])
            self.layer = None

        layer.register_forward_pre_hook(enter)
        layer.register_forward_hook(leave)
        for name, module in layer.named_modules():
            if name in steps:
                self.watch(module, *steps[name])
            elif name in ("self_attn", "attn"):
                module.register_forward_hook(lambda _, inputs, out: self.save("attn_weights", out[1].transpose(1, 2)))

    def watch_rotation(self, attention: torch.nn.Module) -> None:
        """Rotation is a function, not a module, so it is wrapped where the model's code finds it."""
        source = vars(sys.modules[type(attention).__module__])
        rotate: Callable[..., tuple[torch.Tensor, torch.Tensor]] = source["apply_rotary_pos_emb"]

        def watched(q: torch.Tensor, k: torch.Tensor, *rest: object, **named: object) -> tuple[torch.Tensor, ...]:
            rotated = rotate(q, k, *rest, **named)
            for name, before, after in zip("qk", (q, k), rotated, strict=True):
                self.save(f"{name}_norm" if hasattr(attention, "q_norm") else None, before.transpose(1, 2))
                self.save(f"{name}_rotated", after.transpose(1, 2))
            return rotated

        source["apply_rotary_pos_emb"] = watched

    def run(self, ids: list[int]) -> None:
        body, kind = self.model.base_model, self.model.config.model_type
        layers, norm = (body.h, body.ln_f) if kind == "gpt2" else (body.layers, body.norm)
        for index, layer in enumerate(layers):
            self.watch_layer(index, layer, {"gpt2": GPT2, "gemma3_text": GEMMA3}.get(kind, LLAMA))
        if kind != "gpt2" and hasattr(layers[0].self_attn, "k_proj"):
            self.watch_rotation(layers[0].self_attn)
        self.watch(norm, None, "output_norm")
        with torch.no_grad():
            self.save("logits", self.model(torch.tensor([ids]), use_cache=False).logits)
        np.save(self.folder / "ids.npy", np.array(ids, dtype=np.int64))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a checkpoint's folder, or a Hugging Face repository")
    parser.add_argument("folder", type=Path, help="where to write; it must hold no .npy file")
    given = parser.add_mutually_exclusive_group(required=True)
    given.add_argument("-p", "--prompt", help="text, for the model's own tokenizer")
    given.add_argument("--ids", type=lambda text: [int(word) for word in text.split(",")], help="as in 1,2,3")
    arguments = parser.parse_args()
    if any(arguments.folder.glob("*.npy")):
        parser.error(f"{arguments.folder} holds .npy files already")
    ids = arguments.ids or transformers.AutoTokenizer.from_pretrained(arguments.model)(arguments.prompt).input_ids
    if not ids:
        parser.error("the prompt is empty")

    # Only eager attention returns its weights.
    model = transformers.AutoModelForCausalLM.from_pretrained(
        arguments.model, dtype=torch.float32, attn_implementation="eager"
    )
    arguments.folder.mkdir(parents=True, exist_ok=True)
    Dumper(model, arguments.folder, len(ids)).run(ids)


if __name__ == "__main__":
    main()
