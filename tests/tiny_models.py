"""Tiny models that tests make, a hub to serve them, and skipping when the real hub won't."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file

from providers.local.weights import NotServedError

WIDTH = 32
COMMIT = "1" * 40


def loaded_or_skip(model):
    try:
        model.load()
    except NotServedError as error:
        pytest.skip(str(error))
    return model


def write_chat_model(folder):
    """A Llama of one layer, with a token for each ASCII character. It always prefers `a`."""
    letters = [*map(chr, range(33, 127)), "Ġ", "Ċ"]  # with a byte-level space and line end
    vocabulary = {letter: number for number, letter in enumerate(letters)}
    end, size = len(letters), len(letters) + 1
    head = np.zeros((size, WIDTH), np.float32)
    head[vocabulary["a"]] = 1
    square, ones = np.zeros((WIDTH, WIDTH), np.float32), np.ones(WIDTH, np.float32)
    layer = {f"self_attn.{name}_proj": square for name in "qkvo"}
    layer |= {f"mlp.{name}_proj": square for name in ("gate", "up", "down")}
    layer |= {"input_layernorm": ones, "post_attention_layernorm": ones}
    weights = {f"model.layers.0.{name}": value for name, value in layer.items()}
    weights |= {"model.embed_tokens": np.ones_like(head), "model.norm": ones, "lm_head": head}
    save_file({f"{name}.weight": w for name, w in weights.items()}, folder / "model.safetensors")
    bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    files = {
        "config": {
            "architectures": ["LlamaForCausalLM"],
            "hidden_act": "silu",
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "vocab_size": size,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "num_key_value_heads": 1,
            "rms_norm_eps": 1e-5,
            "rope_theta": 10000,
            "max_position_embeddings": 2048,
            "tie_word_embeddings": False,
        },
        "tokenizer": {
            "added_tokens": [_special_token(end, "<end>")],
            "pre_tokenizer": bytewise,
            "decoder": bytewise,
            "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        },
        "tokenizer_config": {
            "eos_token": "<end>",
            "chat_template": "{% for m in messages %}{{ m['content'] }}<end>{% endfor %}",
        },
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def write_embedding_model(folder, words):
    """Each word has an axis of its own, after that of all unknown ones."""
    vocabulary = {word: number for number, word in enumerate(["[UNK]", *words])}
    table = numpy_helper.from_array(np.eye(len(vocabulary), dtype=np.float32), "table")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "tiny",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, None])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, [1, None, len(vocabulary)])],
        [table],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    (folder / "onnx").mkdir()
    (folder / "onnx/model.onnx").write_bytes(model.SerializeToString())
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def _special_token(id, content):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": id, "content": content, "special": True, **flags}


class _Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        status, body = self._answer(self.server.content)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return body

    def _answer(self, content):
        if isinstance(content, int):
            return content, b'{"error": "Not today"}'
        if "/resolve/" in self.path:
            return 200, (content / self.path.rpartition("/")[2]).read_bytes()
        files = {path.name: path.read_bytes() for path in content.iterdir()}
        tree = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in files.items()
        ]
        info = {"id": "some/model", "sha": COMMIT}
        return 200, json.dumps(tree if "/tree/" in self.path else info).encode()

    def log_message(self, *_): ...


@contextmanager
def hub(content):
    """Gives the address of a hub that has the files of a folder, or answers with a status."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hub) as server:
        server.content = content
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
