"""Starts `bitlens serve` on loopback, and makes models for it."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import openai
from prometheus_client.parser import text_string_to_metric_families
from safetensors.numpy import save_file

ROOT = Path(__file__).resolve().parents[2]
BINARY = str(Path(os.environ.get("BITLENS", ROOT / "build/release/bitlens")).resolve())
RANDOM_MODEL = ROOT / "tests/fixtures/models/qwen2-mlx-8bit/model"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY_VARIABLE = "BITLENS_API_KEY"
PATIENCE = 120  # Only a hang takes this long.


class Server:
    """A running server. Leaving it checks that it drains and exits cleanly."""

    def __init__(self, model, *flags, key=None):
        command = [BINARY, "serve", model, "--port", 0, "-t", 2, *flags]
        environment = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
        environment |= {} if key is None else {KEY_VARIABLE: key}
        self.log_file = tempfile.NamedTemporaryFile()  # noqa: SIM115 (it lasts as long as this)
        self.process = subprocess.Popen(
            list(map(str, command)), stderr=self.log_file, env=environment
        )
        while not (found := re.search(r"listening on (http://127.0.0.1:(\d+))/", self.log())):
            assert self.process.poll() is None, self.log()
            time.sleep(0.005)
        self.url, self.port = found[1], int(found[2])
        self.client = openai.OpenAI(
            base_url=self.url + "/v1", api_key=key or "none", max_retries=0, timeout=PATIENCE
        )
        self.is_stopping = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        assert self.process.returncode == 0, self.log()

    def log(self):
        return Path(self.log_file.name).read_text()

    def stop(self):
        if not self.is_stopping:
            self.process.terminate()
        self.is_stopping = True

    def complete(self, prompt, **options):
        return self.client.completions.create(model="m", prompt=prompt, **options)

    def chat(self, content="Hello", **options):
        options.setdefault("messages", [{"role": "user", "content": content}])
        return self.client.chat.completions.create(model="m", **options)

    def ask(self, method, path, body=None, headers=None):
        """The response, and its body."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response, response.read()

    def post(self, path, status=200, **body):
        response, text = self.ask("POST", path, json.dumps(body))
        assert response.status == status, text
        return json.loads(text)

    def metrics(self):
        text = urllib.request.urlopen(self.url + "/metrics").read().decode()
        families = text_string_to_metric_families(text)
        return {s.name.removeprefix("bitlens_"): s.value for f in families for s in f.samples}

    def wait_until(self, condition):
        """Returns the first metrics for which the condition holds."""
        deadline = time.monotonic() + PATIENCE
        while not condition(metrics := self.metrics()):
            assert time.monotonic() < deadline, metrics
            time.sleep(0.005)
        return metrics

    def begin(self, **body):
        """Sends a completion request, and returns its socket unread."""
        data = json.dumps(body).encode()
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        head = f"POST /v1/completions HTTP/1.1\r\nContent-Length: {len(data)}\r\n\r\n"
        connection.sendall(head.encode() + data)
        return connection


def bitlens(*arguments):
    return subprocess.run(
        [BINARY, *map(str, arguments)], check=True, capture_output=True, text=True
    ).stdout


def direct_logprobs(model, tokens, folder):
    """[tokens, vocabulary], from `bitlens logits`."""
    bitlens("logits", model, "--tokens", ",".join(map(str, tokens)), "-o", folder / "logits.npy")
    logits = np.load(folder / "logits.npy").astype(np.float64)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def write_scripted_model(folder, scripts, special=()):
    """A Llama that answers each cue with its script's tokens and then stops.

    Its layer adds nothing, so the head maps each token to the next. A piece is a new token, or the
    id of a byte's. Those in `special` are control tokens.
    """
    tokenizer = json.loads((RANDOM_MODEL / "tokenizer.json").read_text())
    stop = next(t["id"] for t in tokenizer["added_tokens"] if t["content"] == "<|im_end|>")
    size = tokenizer["added_tokens"][-1]["id"] + 1
    follower = {}
    for cue, pieces in scripts.items():
        ids = []
        for piece in [cue, *pieces]:
            if isinstance(piece, str):
                tokenizer["added_tokens"].append(
                    {"id": size, "content": piece, "special": piece in special}
                )
                piece, size = size, size + 1
            ids.append(piece)
        follower |= dict(zip(ids, ids[1:], strict=False))

    width = -(-size // 64) * 64
    head = np.zeros((size, width), np.float32)
    for token in range(size):
        head[follower.get(token, stop), token] = 2
    tensors = {"embed_tokens": np.eye(size, width, dtype=np.float32), "lm_head": head}
    for norm in ("norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"):
        tensors[norm] = np.ones(width, np.float32)
    for plane in "self_attn.q self_attn.k self_attn.v self_attn.o mlp.gate mlp.up mlp.down".split():
        tensors[f"layers.0.{plane}_proj"] = np.zeros((width, width), np.float32)
    save_file(
        {f"{name}.weight": value for name, value in tensors.items()}, folder / "model.safetensors"
    )
    config = {
        "model_type": "llama",
        "vocab_size": size,
        "hidden_size": width,
        "intermediate_size": width,
    }
    config |= {"num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 4096}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    shutil.copyfile(RANDOM_MODEL / "tokenizer_config.json", folder / "tokenizer_config.json")
    return folder
