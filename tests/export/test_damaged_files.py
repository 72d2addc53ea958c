"""Files that are cut, altered or at odds with themselves. AUTOGRAPH_FUZZ multiplies the number of random trials."""

import contextlib
import hashlib
import json
import os
import pathlib
import random
import resource
import shutil
import sys

import numpy as np
import pytest
from models import Halver

import autograph as tf
from autograph.export import bundle, protos, sstable
from autograph.export.checks import UnsupportedError
from autograph.export.decoding import decode
from autograph.export.encoding import HEADER, MAGIC, encode
from autograph.export.functions import closed_graph
from autograph.export.saving import seal
from autograph.export.tracking import OBJECT_GRAPH_KEY

TRIALS = int(os.environ.get("AUTOGRAPH_FUZZ", 1))
CLEAR = (tf.errors.DataLossError, tf.errors.NotFoundError, tf.errors.ResourceExhaustedError, UnsupportedError)
FILES = ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"]
NUMBERS = [-1, 0, 1, 2, 3, 7, 64, 10**6, 2**31 - 1, 2**40, 2**62, -(2**62)]
X = [[3.0, 1.0]]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    tf.saved_model.save(Halver(), folder)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


@pytest.fixture
def modest_memory():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    yield
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < (2**28 if sys.platform == "darwin" else 2**18)


def model_in(folder):
    return protos.parse("SavedModel", (folder / FILES[0]).read_bytes())


def write_sealed(folder, model):
    model.ClearField("digest")
    data = model.SerializeToString()
    (folder / FILES[0]).write_bytes(data + seal(data))


def rewrite_objects(prefix, change):
    arrays = bundle.Bundle(str(prefix)).read()
    graph = protos.parse("TrackableObjectGraph", arrays[OBJECT_GRAPH_KEY].item())
    change(graph)
    arrays[OBJECT_GRAPH_KEY] = np.array(graph.SerializeToString(), object)
    for name, chunks in bundle.contents(str(prefix), arrays).items():
        pathlib.Path(name).write_bytes(b"".join(chunks))


def as_tensorflows(folder):
    """Take out all that is ours, so that the model is read as one of TensorFlow's."""
    model = model_in(folder)
    for field in ("graphs", "weights_digest", "digest"):
        model.ClearField(field)
    (folder / FILES[0]).write_bytes(model.SerializeToString())
    rewrite_objects(folder / "variables/variables", lambda graph: graph.ClearField("format_version"))
    return model


def opened(data):
    length = HEADER.unpack_from(data)[2]
    return json.loads(data[HEADER.size : HEADER.size + length]), data[HEADER.size + length : -32]


def closed(document, rest=b"", version=1):
    text = json.dumps(document).encode()
    data = HEADER.pack(MAGIC, version, len(text)) + text + rest
    return data + hashlib.sha256(data).digest()


@pytest.mark.parametrize("name", FILES)
def test_any_cut_or_altered_byte_is_noticed(name, folder):
    chooser, data = random.Random(0), (folder / name).read_bytes()
    padding = range(len(data) - 44, len(data) - 8) if name.endswith("index") else ()
    for _ in range(60 * TRIALS):
        at = chooser.choice([position for position in chooser.sample(range(len(data)), 40) if position not in padding])
        changed = data[:at] + bytes([data[at] ^ 1 << chooser.randrange(8)]) + data[at + 1 :]
        (folder / name).write_bytes(chooser.choice([changed, data[:at], data[:at] + data[at + 1 :]]))
        with pytest.raises(tf.errors.DataLossError, match="is damaged"):
            tf.saved_model.load(folder)


@pytest.mark.parametrize("fields", [["digest"], ["graphs", "weights_digest", "digest"], ["meta_graphs"]], ids=str)
def test_a_cut_between_fields_is_noticed(fields, folder):
    model = model_in(folder)
    for field in fields:
        model.ClearField(field)
    (folder / FILES[0]).write_bytes(model.SerializeToString())
    with pytest.raises(tf.errors.DataLossError):
        tf.saved_model.load(folder)


def test_the_weights_of_another_save_are_noticed(folder, tmp_path):
    tf.saved_model.save(Halver(2.0), tmp_path / "other")
    shutil.copytree(tmp_path / "other/variables", folder / "variables", dirs_exist_ok=True)
    with pytest.raises(tf.errors.DataLossError, match="another save"):
        tf.saved_model.load(folder)


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_or_a_pipe_is_an_error(name, folder):
    (folder / name).unlink()
    with pytest.raises(tf.errors.NotFoundError):
        tf.saved_model.load(folder)
    os.mkfifo(folder / name)
    with pytest.raises(tf.errors.DataLossError, match="not a plain file"):
        tf.saved_model.load(folder)


def test_a_later_format_is_refused(folder):
    rewrite_objects(folder / "variables/variables", lambda graph: setattr(graph, "format_version", 2))
    with pytest.raises(ValueError, match=r"(?s)format version 2.*upgrade"):
        tf.train.Checkpoint().read(folder / "variables/variables")
    with pytest.raises(ValueError, match=r"(?s)format version 2.*upgrade"):
        decode(closed({}, version=2))


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


def test_fuzzed_graphs_with_good_checksums(modest_memory):
    data, cells, _ = encode(closed_graph(Halver().__call__.get_concrete_function()))
    chooser, (document, rest), refused = random.Random(1), opened(data), 0
    every = list(places(document))
    for _ in range(150 * TRIALS):
        (holder, key), (other, its_key) = chooser.sample(every, 2)
        before = holder[key]
        holder[key] = chooser.choice([*NUMBERS, None, "while", [], {}, 0.5, json.loads(json.dumps(other[its_key]))])
        try:
            decode(closed(document, rest), cells)
        except CLEAR:
            refused += 1
        holder[key] = before
    assert refused > 75 * TRIALS


def fields_in(message):
    for field, value in message.ListFields():
        items = list(value.values()) if hasattr(value, "keys") else list(value) if hasattr(value, "append") else [value]
        yield message, field.name, value
        for item in items:
            yield from fields_in(item) if hasattr(item, "ListFields") else ()


def mutate(message, chooser):
    every = list(fields_in(message))
    holder, name, value = chooser.choice(every)
    alike = [other for _, _, other in every if type(other) is type(value)]
    with contextlib.suppress(ValueError, TypeError):  # The number does not fit the field.
        if hasattr(value, "append") and chooser.random() < 0.7:
            value.reverse() if chooser.random() < 0.5 else value.append(chooser.choice(chooser.choice(alike)))
        elif isinstance(value, (int, str, bytes)):
            setattr(holder, name, chooser.choice(NUMBERS if isinstance(value, int) else alike))
        else:
            holder.ClearField(name)


@pytest.mark.parametrize("part", ["objects", "weights", "tensorflows_objects", "tensorflows_functions"])
def test_fuzzed_models_with_good_checksums(part, folder, modest_memory):
    chooser, refused = random.Random(2), 0
    sound = as_tensorflows(folder) if part.startswith("tensorflows") else model_in(folder)
    entries = sstable.read((folder / FILES[1]).read_bytes())
    for _ in range(20 * TRIALS):
        model = type(sound).FromString(sound.SerializeToString())
        if part == "weights":
            key = chooser.choice(sorted(entries))
            mutate(entry := protos.parse("BundleEntryProto" if key else "BundleHeaderProto", entries[key]), chooser)
            (folder / FILES[1]).write_bytes(index := sstable.write({**entries, key: entry.SerializeToString()}))
            model.weights_digest = hashlib.sha256(index).digest()
        else:
            meta = model.meta_graphs[0]
            mutate(meta.object_graph_def if part.endswith("objects") else meta.graph_def.library, chooser)
        write_sealed(folder, model) if model.graphs else (folder / FILES[0]).write_bytes(model.SerializeToString())
        try:
            tf.saved_model.load(folder)
        except CLEAR:
            refused += 1
    assert refused > 0


def test_our_own_reader_of_tensorflows_graphs_agrees_with_our_writer(folder):
    as_tensorflows(folder)
    assert tf.saved_model.load(folder)(X)["peaks"].numpy().tolist() == [3, 1.5]


def function(*nodes, inputs=()):
    return {"inputs": list(inputs), "nodes": list(nodes), "outputs": []}


def call(number):
    return ["call", [], {"body": number}, [], None]


@pytest.mark.parametrize(
    ("functions", "arrays", "complaint"),
    [
        ([function(call(0))], [], "function 0, which is not there"),
        ([function(), *(function(call(n), call(n)) for n in range(60))], [], "more than 5,000,000 nodes"),
        ([function(), *(function(call(n)) for n in range(500))], [], "nests more than"),
        ([function(["exp", [-1], {}, [["float32", []]], None], inputs=[["float32", []]])], [], "value -1"),
        ([function(["add", [0], {}, [["float32", []]], None], inputs=[["float32", []]])], [], "add has 1 operands"),
        ([function(["reshape", [0, 0], {}, [["int64", None]], None], inputs=[["int64", [2**40]]])], [], "rank"),
        ([function()], [{"dtype": "float32", "shape": [2**40]}], "0 bytes do not make"),
    ],
    ids=["cycle", "doubling", "deep", "reference", "arity", "shape", "size"],
)
def test_graphs_that_would_run_away(functions, arrays, complaint, modest_memory):
    with pytest.raises(tf.errors.DataLossError, match=complaint):
        decode(closed({"main": 0, "slots": [], "arrays": arrays, "locations": [], "functions": functions}))


def test_a_stated_shape_is_checked_and_not_trusted():
    node = ["exp", [0], {}, [["float32", [1000]]], None]
    functions = [{**function(node, inputs=[["float32", [None]]]), "outputs": [1]}]
    graph = decode(closed({"main": 0, "slots": [], "arrays": [], "locations": [], "functions": functions}))
    assert [node.op.name for node in graph.nodes] == ["Exp", "EnsureShape"]


def test_a_cycle_among_tensorflows_functions(folder):
    model = as_tensorflows(folder)
    for each in model.meta_graphs[0].graph_def.library.function:
        for node in (node for node in each.node_def if node.op.endswith("While")):
            node.attr["body"].func.name = each.signature.name
    (folder / FILES[0]).write_bytes(model.SerializeToString())
    with pytest.raises(tf.errors.DataLossError, match="calls itself"):
        tf.saved_model.load(folder)


def test_a_size_beyond_the_file_or_the_memory(folder, monkeypatch):
    prefix, entries = folder / "variables/variables", sstable.read((folder / FILES[1]).read_bytes())
    with monkeypatch.context() as patch, pytest.raises(tf.errors.ResourceExhaustedError, match="this machine has"):
        patch.setattr(os, "sysconf", lambda name: 10)
        tf.saved_model.load(folder)
    entry = protos.parse("BundleEntryProto", entries[max(entries)])
    entry.size = 2**50
    (folder / FILES[1]).write_bytes(sstable.write({**entries, max(entries): entry.SerializeToString()}))
    with pytest.raises(tf.errors.DataLossError, match="its index speaks of"):
        tf.train.Checkpoint().read(prefix)


@pytest.mark.parametrize("listed", ["../other/run-1", "{root}/other/run-1", ".."])
def test_a_listed_checkpoint_may_not_leave_its_folder(listed, tmp_path):
    checkpoint = tf.train.Checkpoint(v=tf.Variable(1))
    for name in ("own", "other"):
        checkpoint.save(tmp_path / name / "run")
    (tmp_path / "own/checkpoint").write_text(f'model_checkpoint_path: "{listed.format(root=tmp_path)}"')
    for read in (tf.train.latest_checkpoint, lambda folder: tf.train.CheckpointManager(checkpoint, folder, 1)):
        with pytest.raises(tf.errors.DataLossError, match="not in its folder"):
            read(tmp_path / "own")


def test_names_in_a_file_stay_text_and_open_no_other_file(tmp_path, backend):
    name, private = "x'); raise SystemExit #\n\"", tmp_path / "private.py"
    private.write_text("not for the model to quote\n" * 999)
    module = tf.Module()
    vars(module)[name] = tf.Variable([1.0], name=name)
    module.run = tf.function(lambda i: {name: vars(module)[name][i]}, [tf.TensorSpec([], tf.int32, name)])
    tf.saved_model.save(module, tmp_path / "model")
    model = model_in(tmp_path / "model")
    document, rest = opened(model.graphs)
    model.graphs = closed({**document, "locations": [[str(private), 1, name]] * len(document["locations"])}, rest)
    write_sealed(tmp_path / "model", model)
    serve = tf.saved_model.load(tmp_path / "model").signatures["serving_default"]
    assert [serve(**{name: tf.constant(0)})[name].numpy() for _ in range(3)] == [1, 1, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="private.py") as caught:
        serve(**{name: tf.constant(5)})
    assert "quote" not in str(caught.value)
