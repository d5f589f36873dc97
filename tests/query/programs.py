"""Real recordings with the query methods, and small programs written for one test."""

import gzip
import json
from functools import lru_cache
from pathlib import Path

import harness
from harness.query import queryable
from tests.recordings import recording, recording_text


@lru_cache(maxsize=None)
def real(name, sdk="3.4"):
    return queryable(recording(sdk, name))


@lru_cache(maxsize=None)
def torch_bert(kind="checkpoint"):
    return harness.load(Path(__file__).parents[1] / "ir" / f"torch-bert-{kind}.json.gz")


def edited(name, edit, sdk="3.4", *, with_baseline=False):
    """A recording after `edit(main_graph_ops)`."""
    graphs = json.loads(recording_text(sdk, name))
    edit(graphs["maingraph"])
    baseline = (lambda: recording(sdk, name)) if with_baseline else None
    return queryable(harness.load(graphs, scheduled=True), baseline=baseline)


def written(*lines, dtypes=None, attributes=None):
    """From lines such as "y = Add a b". Tensors are float32[4] unless `dtypes` says otherwise."""
    ops = []
    for line in lines:
        output, _, op_type, *inputs = line.split()
        ops.append(
            {
                "type": op_type,
                "name": output,
                "inputs": [
                    {"name": t, "shape": "[4]", "type": (dtypes or {}).get(t, "FLOAT"), "index": n}
                    for n, t in enumerate(inputs)
                ],
                "outputs": [{"name": output, "index": 0}],
                "attributes": (attributes or {}).get(output, {}),
            }
        )
    return {"maingraph": ops}


def small(*lines, **details):
    return harness.load(written(*lines, **details), scheduled=True)


@lru_cache(maxsize=None)
def captured(name):
    """A real `torch.compile` capture in format 2."""
    return harness.load(capture_path(name))


def capture_path(name):
    return Path(__file__).parents[1] / f"ir/data/torch/{name}.json.gz"


def edited_capture(name, edit):
    capture = json.loads(gzip.decompress(capture_path(name).read_bytes()))
    edit(capture)
    return harness.load(json.dumps(capture))


#: Two layers with tied embeddings and checkpoints, training under autocast with AdamW.
LLAMA = "llama-training-checkpointed-autocast-2.13"
