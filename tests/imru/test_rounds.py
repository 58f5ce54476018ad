"""Jobs that succeed. The first three are REEF's examples."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import covey
from covey import imru
from tests.harness import wait_for
from tests.imru.parts import Echo, Gated, Noise, Send, job

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_mapper_count_and_natural_sum(client):
    class Both(Echo):
        def map(self, value):
            return value, self.partition.index + 1

    assert job(dataset=range(7), map=Both, reduce=imru.add).run(client) == [(7, 28)]


@pytest.mark.parametrize("transport", ["auto", "tcp"])
def test_pipelined_broadcast_and_reduce(client, transport):
    def reduce(left, right):
        assert len(left) == len(right) == 2
        return left + right

    results = job(
        dataset=range(4),
        reduce=reduce,
        update=Send(np.full(10, k) for k in range(1, 101)),
        input_converter=imru.Slices(2),
        output_converter=imru.Slices(2),
        transport=transport,
    ).run(client)
    assert np.array_equal(results, [np.full(10, 4 * k) for k in range(1, 101)])


@pytest.mark.parametrize(("mappers", "transport"), [(3, "auto"), (5, "tcp")])
def test_bits_depend_on_neither_placement_nor_transport(client, mappers, transport):
    lengths = Send([1, 300_000, 5, 600_000])
    noisy = job(dataset=range(11), map=Noise, update=lengths, mappers=mappers, transport=transport)
    for theirs, ours in zip(noisy.run(client), noisy.run_local(), strict=True):
        assert theirs.tobytes() == ours.tobytes()


def test_500_files_on_4_mappers_are_loaded_once_configured_and_closed(client, tmp_path):
    class Loader(Echo):
        def __init__(self, partition):
            self.path, self.config = Path(partition.data), partition.config
            self.number = int(self.path.read_text())
            self.path.with_suffix(".loaded").touch(exist_ok=False)

        def map(self, value):
            return [(self.number, self.config["index"], self.config["of"], os.getpid())]

        def close(self):
            self.path.with_suffix(".closed").touch()

    for number in range(500):
        (tmp_path / f"{number:03}.txt").write_text(str(number))
    first, second = job(
        dataset=imru.Files(tmp_path / "*.txt"),
        mappers=4,
        map=Loader,
        update=Send([1, 2]),
        config=[lambda index, _: {"index": index, "of": 0}, lambda _, count: {"of": count}],
        collect_garbage=True,
    ).run(client)
    assert first == second and [row[:3] for row in first] == [(n, n, 500) for n in range(500)]
    assert len({row[3] for row in first}) == 4 and len(list(tmp_path.glob("*.closed"))) == 500


def test_codecs_carry_every_value_even_lossy_ones(client):
    class Half:
        def encode(self, value):
            return value.astype(np.float16).tobytes()

        def decode(self, data):
            return np.frombuffer(data, np.float16).astype(np.float32)

    class Json:
        def encode(self, value):
            return json.dumps(np.asarray(value).tolist()).encode()

        decode = staticmethod(json.loads)

    codecs = {"input_codec": Json(), "output_codec": Half(), "result_codec": Json()}
    coded = job(dataset=range(7), mappers=2, map=Noise, update=Send([np.int64(50)]), **codecs)
    [result] = coded.run(client)
    assert [result] == coded.run_local() and result == np.float16(result).tolist()


def test_values_kept_from_earlier_rounds_stay_as_they_were(client):
    class Lagging(Echo):
        previous = np.zeros(100_000)

        def map(self, value):
            previous, self.previous = self.previous, value
            return previous

    class Hoarding(Send):
        seen = ()

        def update(self, reduced):
            self.seen += (reduced,)
            if isinstance(step := super().update(reduced), imru.Done):
                return imru.Done([one.mean() for one in self.seen])
            return imru.Again(step.input)

    inputs = Hoarding(np.full(100_000, k) for k in (1.0, 2.0, 3.0, 4.0))
    assert job(dataset=[0], map=Lagging, update=inputs).run(client) == [[0, 1, 2, 3]]


def test_results_stream_and_another_process_reads_them_later(cluster, client, tmp_path):
    gate = tmp_path / "gate"
    handle = job(map=Gated, update=Send([1, 2, gate, 4]), checkpoint_interval=0).submit(client)
    results = handle.results()
    assert [next(results), next(results)] == [2, 4] and handle.job.view().state == "running"
    gate.touch()
    assert list(results) == [0, 8] == list(handle.results(start=2))
    code = f"from covey import imru; print(list(imru.attach({handle.id}).results()))"
    assert subprocess.check_output([sys.executable, "-c", code], env=cluster.env) == (
        b"[2, 4, 0, 8]\n"
    )
    with pytest.raises(covey.UsageError, match="not an imru job"):
        next(imru.attach(client.submit(["true"]).id, client).results())


def test_rounds_are_reported_but_not_each_one(client):
    class Endless(Send):
        def update(self, reduced):
            return imru.Again(1)

    handle = job(update=Endless([1])).submit(client)

    def rounds():
        events = client.events(job=handle.id, types=["process.noted"])
        found = [event.data.note["round"] for event in events if event.data.topic == "progress"]
        return found if len(found) > 1 else None

    found = wait_for(rounds)
    handle.cancel()
    assert found == sorted(set(found)) and found[-1] > 5 * len(found)
    assert handle.wait().state == "cancelled"


@pytest.mark.parametrize("script", ["kmeans.py", "logistic_regression.py"])
def test_examples_match_scikit_learn(cluster, script):
    said = subprocess.check_output([sys.executable, EXAMPLES / script], env=cluster.env, text=True)
    assert "round  5" in said and float(said.rpartition("scikit-learn's")[2].split()[-1]) < 1e-6
