"""Each thing that we use of Dask beyond its documented interface. A failure means that it has changed."""

import operator
import re
from pathlib import Path

import pytest

pytest.importorskip("dask")

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.callbacks import Callback
from dask.highlevelgraph import HighLevelGraph

import lsq_scale
from lsq_scale._execution import dask_internals as internals

TABLE = pd.DataFrame(np.arange(480.0).reshape(60, 8) % 7, columns=list("abcdefgh"))


def test_meta_declares_the_columns_and_the_kind_of_chunk():
    pd.testing.assert_frame_equal(
        internals.meta_of(dd.from_pandas(TABLE, 2)), TABLE[:0], check_index_type=False
    )
    assert isinstance(internals.meta_of(da.ma.masked_less(da.ones(3), 0)), np.ma.MaskedArray)


@pytest.mark.parametrize("optimize", [True, False])
def test_frames_share_one_graph_and_keep_their_partitions(tmp_path, optimize):
    dd.from_pandas(TABLE, 6).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    assert frame.a.optimize().npartitions < 6  # what tuning would do
    graph, keys = internals.frame_graph([frame.a, frame[["b", "c"]]], optimize)
    assert list(map(len, keys)) == [6, 6]
    first, second = (pd.concat(parts) for parts in dask.get(graph, keys))
    assert first.equals(TABLE.a)
    assert second.equals(TABLE[["b", "c"]])
    assert sum("read_parquet" in key[0] for key in graph) == 6


def kinds(frame):
    graph, keys = internals.frame_graph([frame])
    (steps,) = internals.last_shuffles(HighLevelGraph.from_collections("frame", graph), keys)
    array = frame.values
    (of_array,) = internals.last_shuffles(
        array.__dask_graph__(), [list(dask.core.flatten(array.__dask_keys__()))]
    )
    assert {step.kind for step in steps} == {step.kind for step in of_array}
    return {step.kind for step in steps}


@pytest.mark.parametrize(("method", "kind"), [("disk", "disk"), ("tasks", "fixed"), ("p2p", "fixed")])
@pytest.mark.parametrize("parts", [3, 40])  # a shuffle of many partitions goes in stages
def test_shuffles_are_known_by_the_names_of_their_tasks(method, kind, parts):
    frame = dd.from_pandas(TABLE, parts)
    other = dd.from_pandas(TABLE[["a"]], 2)
    with dask.config.set({"dataframe.shuffle.method": method}):
        assert kinds(frame.shuffle("a")) == {kind}
        assert kinds(frame.merge(other, on="a", broadcast=False) + 1) == {kind}
        assert kinds(frame.merge(other, on="a", broadcast=True)) == {"fixed"}
        assert kinds(dd.from_pandas(TABLE, 3).groupby("a").sum()) == {"tree"}
        assert kinds(frame[frame.a > frame.a.mean()].cumsum().repartition(npartitions=2)) == set()


def test_a_cluster_tells_which_tasks_have_run(client):
    from distributed import Event

    done = client.submit(operator.neg, 1, pure=False)
    done.result()
    held = client.submit(lambda: Event("go").wait(60), pure=False)
    assert internals.finished_tasks(client, [done.key, held.key]) == 1
    Event("go").set()
    held.result()
    assert internals.finished_tasks(client, [done.key, held.key]) == 2


def test_a_local_scheduler_reports_its_tasks_and_keeps_the_users_callbacks():
    reports, keys = [], []
    graph = {"a": (abs, -1), "b": (operator.neg, "a"), "c": (operator.neg, "b")}
    with Callback(pretask=lambda key, *_: keys.append(key)):
        dask.get(graph, "c", callbacks=internals.reporting_callbacks(lambda *counts: reports.append(counts)))
    assert (reports, keys) == ([(1, 3), (2, 3), (3, 3)], ["a", "b", "c"])


def test_no_other_file_uses_these_internals():
    private = re.compile(
        r"\._meta\b|collections_to_expr|get_task_status|Callback\.active|dask[\w.]*\._|dask_expr"
    )
    files = Path(lsq_scale.__file__).parent.rglob("*.py")
    assert [file.name for file in files if private.search(file.read_text("utf-8"))] == ["dask_internals.py"]


def test_only_chunks_in_this_process_are_held(client):
    lazy = da.arange(6, chunks=3) + 1
    for array in (da.from_array(np.arange(1, 7), 3), lazy.persist(scheduler="sync")):
        assert sorted(chunk.tolist() for chunk in internals.held_chunks(array)) == [[1, 2, 3], [4, 5, 6]]
    for array in (lazy, da.arange(6, chunks=3), lazy.persist()):
        assert internals.held_chunks(array) is None


def test_only_partitions_in_this_process_are_held(client):
    def held(frame):
        graph, (keys,) = internals.frame_graph([frame[["a", "c"]]])
        return internals.held_partition(graph, keys[1])

    frame = dd.from_pandas(TABLE, 2)
    persisted = frame.persist(scheduler="sync")
    for each in (frame, persisted):
        pd.testing.assert_frame_equal(held(each)[["a", "c"]], TABLE[30:][["a", "c"]])
    for each in (frame + 1, persisted[persisted.a > 2], persisted.assign(a=0), frame.persist()):
        assert held(each) is None
