"""A real llama-server on loopback, with a small model that is converted for it once."""

import json
from pathlib import Path

import filelock
import gguf
import huggingface_hub
import numpy as np
import pytest
import safetensors

from tests.services import Service

REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
_FILE = Path(__file__).parents[1] / ".tools/smollm2-360m.gguf"
# The model's own template leaves tools out, and it needs an example to write a call.
_TEMPLATE = """
{%- if tools %}<|im_start|>system
You answer by calling a tool. The tools are:
- add(a, b): Add two numbers.
{% for tool in tools %}- {{ tool.function.name }}(
{%- for name in tool.function.parameters.properties %}{{ name }}{{ "" if loop.last else ", " }}
{%- endfor %}): {{ tool.function.description }}
{% endfor %}<|im_end|>
<|im_start|>user
What is 2 plus 3?<|im_end|>
<|im_start|>assistant
<tool_call>
{"name": "add", "arguments": {"a": 2, "b": 3}}
</tool_call><|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ "user" if message.role == "tool" else message.role }}
{{ "The tool gave: " if message.role == "tool" else "" }}{{ message.content or "" }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


class Llama(Service):
    program, greeting = "llama-server", "listening on"

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def prepare(self):
        (self.folder / "template").write_text(_TEMPLATE)
        _FILE.parent.mkdir(exist_ok=True)
        with filelock.FileLock(_FILE.with_suffix(".lock")):
            if not _FILE.exists():
                _convert(draft := _FILE.with_suffix(".draft"))
                draft.rename(_FILE)

    def arguments(self):
        return [
            *("--model", str(_FILE), "--alias", "smollm2", "--jinja", "--no-webui", "--temp", "0"),
            *(
                "--host",
                "127.0.0.1",
                "--port",
                str(self.port),
                "--ctx-size",
                "4096",
                "--parallel",
                "1",
            ),
            *("--threads", "2", "--n-predict", "200", "--chat-template-file", "template"),
        ]


def _fetched(name):
    try:
        return Path(huggingface_hub.hf_hub_download(REPOSITORY, name))
    except OSError as error:
        pytest.skip(f"Hugging Face does not serve {REPOSITORY}: {error}")


def _convert(target):
    config, writer = (
        json.loads(_fetched("config.json").read_bytes()),
        gguf.GGUFWriter(target, "llama"),
    )
    heads = {"q": config["num_attention_heads"], "k": config["num_key_value_heads"]}
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q"])
    writer.add_head_count_kv(heads["k"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    _add_vocabulary(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in safetensors.deserialize(_fetched("model.safetensors").read_bytes()):
        halves = np.frombuffer(stored["data"], np.uint16)  # bfloat16 is the top half of a float32
        weights = (halves.astype(np.uint32) << 16).view(np.float32).reshape(stored["shape"])
        if count := heads.get(name.split(".")[-2].removesuffix("_proj")):
            # llama.cpp rotates neighbouring rows together, and Hugging Face a head's two halves.
            by_half = weights.reshape(count, 2, -1, weights.shape[1])
            weights = by_half.swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType["Q8_0" if weights.ndim == 2 else "F32"]
        ours = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(ours, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer, config):
    tokenizer = json.loads(_fetched("tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType["CONTROL" if t in special else "NORMAL"] for t in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
