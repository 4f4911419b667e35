"""A read that fails, is cut short or meets a change is an error, and no error or record holds a secret."""

import base64
import json
import logging
import pickle
import threading
import zipfile
from pathlib import Path

import fsspec.config
import pytest
from click.testing import CliRunner

import lsq_scale as lsq
from lsq_scale._api.inputs import open_data
from lsq_scale._execution.run import Run
from lsq_scale._sources.remote.loop import AT_ONCE
from lsq_scale._sources.tables.paths import find_files
from lsq_scale.cli import main
from tests.samples import assert_same_fit, sample
from tests.servers import SECRET, TOKEN, assert_no_secret, saved, told

FRAME = sample(1500)
FORMULA = "y ~ x + z"
NAMES = ["d.parquet", "d.csv", "d.csv.gz", "d.csv.zip", "d.feather", "d.dta"]


def up_to_a_line_end(body):
    return body[: body.rfind(b"\n", 0, len(body) // 2) + 1] if len(body) > 1 else body


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("fault", ["cut", pytest.param("error", marks=pytest.mark.slow)])
def test_whichever_read_fails_the_fit_is_whole_or_refused(name, fault, mock, small_blocks):
    url = mock.put(name, saved(FRAME, name))
    expected = lsq.ols(FORMULA, url)
    reads = sum(kind == "read" for kind, _ in mock.requests)
    refused = 0
    for good in sorted({0, 1, reads // 2, reads - 2, reads - 1}):
        count = iter(range(10**6))

        def cut(body, good=good, count=count):
            if next(count) < good:
                return body
            if fault == "error":
                raise ConnectionResetError
            return up_to_a_line_end(body)

        mock.cut = cut
        try:
            assert_same_fit(lsq.ols(FORMULA, url), expected, rtol=0)
        except ValueError as error:
            assert f"{url!r} cannot be read" in str(error)
            refused += 1
    assert refused >= 3


@pytest.mark.parametrize("name", ["d.csv", "d.parquet"])
@pytest.mark.parametrize(("ranges", "framing"), [(True, "length"), (False, "length"), (False, "chunks")])
def test_an_answer_that_is_cut_short(name, ranges, framing, web, small_blocks, monkeypatch):
    monkeypatch.setattr("lsq_scale._sources.remote.web._MEASURED", 2**6)
    url = web.put(name, saved(FRAME, name))
    web.ranges = ranges
    web.framing = framing
    web.cut = lambda body: up_to_a_line_end(body) if web.requests.count(name) > 1 else body
    with pytest.raises(ValueError, match=r"cannot be read.*cut short"):
        lsq.ols(FORMULA, url)


def test_an_answer_whose_end_is_not_marked(web):
    web.ranges = False
    web.framing = "none"
    with pytest.raises(ValueError, match="does not mark its end"):
        lsq.ols(FORMULA, web.put("d.csv", saved(FRAME, "d.csv")))


def test_a_server_that_gives_up_ranges_midway(web, small_blocks):
    web.before = lambda name: setattr(web, "ranges", len(web.requests) < 3)
    with pytest.raises(ValueError, match="other bytes"):
        lsq.ols(FORMULA, web.put("d.csv", saved(FRAME, "d.csv")))


def test_a_passing_trouble_is_tried_again(web):
    url = web.put("d.csv", saved(FRAME, "d.csv"))
    web.status = lambda name: 503 if len(web.requests) in (2, 3) else None
    assert lsq.ols(FORMULA, url).n_rows == len(FRAME)
    web.status = lambda name: 503
    with pytest.raises(ValueError, match=r"503 \(Service Unavailable\)"):
        lsq.ols(FORMULA, url)


@pytest.mark.parametrize("place", ["memory", "web", "mock"], indirect=True)
@pytest.mark.parametrize("name", ["d.csv", "d.parquet", "d.feather"])
@pytest.mark.parametrize("large", [False, True])
def test_a_change_between_two_reads_that_keeps_the_size(place, name, large, request):
    if large:
        request.getfixturevalue("small_blocks")
    options = {} if name == "d.csv" else {"compression": "uncompressed" if name == "d.feather" else None}
    before, after = (saved(FRAME.assign(i=value), name, **options) for value in (1, 2))
    assert len(before) == len(after)
    source = open_data(FORMULA, place.put(name, before), {}).source
    assert source.reduce(lambda block: block.n, int.__add__, Run(1)) == len(FRAME)
    place.put(name, after)
    with pytest.raises(ValueError, match="changed while it was being read"):
        source.reduce(lambda block: block.n, int.__add__, Run(1))


def test_a_change_late_in_the_only_read(mock, small_blocks):
    before, after = (saved(sample(6000).assign(i=value), "d.csv") for value in (1, 2))
    url = mock.put("d.csv", before)
    source = open_data(FORMULA, url, {}).source
    mock.sent = 0
    mock.before = lambda kind, path: mock.sent > 0.6 * len(before) and mock.put("d.csv", after)
    with pytest.raises(ValueError, match="changed while it was being read"):
        source.reduce(lambda block: block.n, int.__add__, Run(1))


def test_a_change_that_the_server_does_not_tell_is_seen_by_the_checksum(web, small_blocks):
    web.version = len
    web.ranges = False
    before, after = (saved(FRAME.assign(x=FRAME.x[::step].to_numpy()), "d.csv") for step in (1, -1))
    url = web.put("d.csv", before)
    lsq.ols(FORMULA, url)
    first_read = len(web.requests)
    web.requests.clear()
    web.before = lambda name: len(web.requests) > first_read and web.put(name, after)
    with pytest.raises(ValueError, match="changed between two reads"):
        lsq.ols(FORMULA, url, cov="HC1")


@pytest.fixture
def signed(web):
    """Put a file, and give its URL with a password and a signature."""
    web.query = f"signature={TOKEN}"
    web.authorization = "Basic " + base64.b64encode(f"user:{SECRET}".encode()).decode()
    return lambda name, data: f"{web.put(name, data).replace('//', f'//user:{SECRET}@')}?{web.query}"


def test_no_error_holds_a_secret(signed, web, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    good = signed("d.csv", saved(FRAME, "d.csv"))
    fit = lsq.ols(FORMULA, good)
    calls = [
        lambda: lsq.ols(FORMULA, good + "0"),
        lambda: lsq.ols(FORMULA, good.replace("d.csv", "e.csv")),
        lambda: lsq.ols(FORMULA, good.replace(SECRET, f"a/{SECRET}")),
        lambda: lsq.ols(FORMULA, good.replace("http", "nosuch")),
        lambda: lsq.ols(FORMULA, f"simplecache::{good}"),
        lambda: lsq.ols(FORMULA, Path(good)),
        lambda: lsq.ols(FORMULA, f" {good}"),
        lambda: lsq.ols(FORMULA, good.partition("@")[2]),
        lambda: lsq.ols("y ~ absent", good),
        lambda: lsq.ols(FORMULA, signed("e.parquet", b"PAR1 and no more")),
        lambda: lsq.ols(FORMULA, signed("f.csv", b"y,x,z\n1,2,3\n4,5\n")),
        lambda: lsq.ols(FORMULA, signed("g.csv", b"")),
        lambda: lsq.ols(FORMULA, [good, signed("d.csv.gz", saved(FRAME, "d.csv.gz"))]),
        lambda: lsq.ols(FORMULA, good, storage_options={"Authorization": TOKEN}),
        lambda: lsq.ols(FORMULA, good, storage_options={"headers": {"X-Key": f"{TOKEN}\n"}}),
        lambda: lsq.ols(FORMULA, good, storage_options={"client_kwargs": {"base_url": TOKEN}}),
        lambda: lsq.ols(FORMULA, good, storage_options=TOKEN),
        lambda: lsq.ols(good),
        lambda: lsq.ols(good, FORMULA),
        lambda: lsq.ols(FRAME.x, good),
        lambda: lsq.load(good),
        lambda: fit.save(good),
    ]
    for call in calls:
        with pytest.raises((ValueError, TypeError)) as caught:
            call()
        assert_no_secret(told(caught.value))
    assert_no_secret(caplog.text)


def test_a_library_that_repeats_its_secrets(mock):
    def fail(kind, path):
        if kind == failing:
            raise RuntimeError(f"signed with {SECRET}") from OSError(TOKEN)

    mock.put("d/a.parquet", saved(FRAME, "d.parquet"))
    mock.before = fail
    for failing in ("info", "ls", "read"):  # noqa: B007
        with pytest.raises(ValueError, match=r"the request failed \(RuntimeError, OSError\)") as caught:
            lsq.ols(FORMULA, f"{mock.root}/d")
        assert_no_secret(told(caught.value))


def test_no_result_holds_a_secret(signed, tmp_path, capsys):
    url = signed("d.parquet", saved(FRAME, "d.parquet"))
    given = {"storage_options": {"headers": {"X-Key": TOKEN}}, "progress": True}
    results = [
        lsq.ols("y ~ x + a", url, cov="HC1", **given),
        lsq.summarize(FORMULA, url, **given),
        lsq.ols_by(FORMULA, url, by="i", **given),
    ]
    for result in results:
        result.save(tmp_path / "saved.lsq")
        with zipfile.ZipFile(tmp_path / "saved.lsq") as archive:
            assert_no_secret(repr([archive.read(name) for name in archive.namelist()]))
        assert_no_secret(repr(pickle.dumps(result)), repr(result), str(result))
    assert_no_secret(*capsys.readouterr(), repr(find_files([url], given["storage_options"])))


def test_a_cluster_shows_no_secret(client, signed, web, caplog):
    urls = [signed(f"{number}.parquet", saved(FRAME[number::2], "d.parquet")) for number in range(2)]
    source = open_data(FORMULA, urls, {"storage_options": {"headers": {"X-Key": TOKEN}}}).source
    web.query = "expired"
    with pytest.raises(ValueError, match="403") as caught:
        source.reduce(lambda block: block.n, int.__add__, Run(1))
    logs = repr([client.get_worker_logs(), client.get_scheduler_logs(), client.get_events()])
    keys = repr(client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.transition_log)))
    assert "403" in logs and "lsq-block" in keys
    assert_no_secret(told(caught.value), logs, keys, caplog.text)


def command(*arguments, code=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    assert_no_secret(result.output)
    return result


def test_the_command_takes_its_options_from_a_file(web, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    web.authorization = TOKEN
    url = web.put("d.csv", saved(FRAME, "d.csv"))
    options = json.dumps({"headers": {"Authorization": TOKEN}})
    Path("options.json").write_text(options)
    Path("model.lsq").touch()
    flag = ("--storage-options", "options.json")
    fit = command("fit", FORMULA, url, *flag, "--json", "--save", "model.lsq")
    assert json.loads(fit.stdout)["n_rows"] == len(FRAME)
    assert len(command("fit", FORMULA, url, *flag, "--by", "i").stdout.splitlines()) > 3
    rows = command("predict", "model.lsq", url, "--keep", "i", "--storage-options", "-", stdin=options)
    assert len(rows.stdout.splitlines()) == len(FRAME) + 1
    assert "403" in command("fit", FORMULA, url, code=1).stderr
    assert "name of a JSON file" in command("fit", FORMULA, url, flag[0], options, code=2).stderr
    assert (
        "not JSON at line 1" in command("fit", FORMULA, url, flag[0], "-", stdin=options[1:], code=2).stderr
    )
    monkeypatch.setitem(fsspec.config.conf, "http", json.loads(options))
    assert command("fit", FORMULA, url, "--json").stdout == fit.stdout


def test_results_go_to_local_files_only(signed, web, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = signed("d.csv", saved(FRAME, "d.csv"))
    fit = lsq.ols(FORMULA, FRAME)
    for path in ("memory://b/model.lsq", Path("memory://b/model.lsq")):
        for call in (fit.save, lsq.load):
            with pytest.raises(ValueError, match=r"memory://b/model\.lsq is a URL"):
                call(path)
    for flags in (["--save"], ["--plot"], ["--effects"], ["--by", "i", "-o"]):
        assert "--" in command("fit", FORMULA, url, *flags, url, code=2).stderr
    assert "is a URL" in command("predict", url, url, code=1).stderr
    assert "formula comes first" in command("fit", url + "~", FORMULA, code=2).stderr
    command("fit", FORMULA, url, f"--threads={url}", code=2)
    assert not web.requests and not list(tmp_path.iterdir())


def test_a_page_in_place_of_the_file(web):
    web.headers = {"Content-Type": "text/html"}
    assert lsq.ols(FORMULA, web.put("d.csv", saved(FRAME, "d.csv"))).n_rows == len(FRAME)
    with pytest.raises(ValueError, match="answers with a web page"):
        lsq.ols(FORMULA, web.put("d.csv", b"<html>Log in</html>"))


def test_an_error_does_not_wait_for_the_requests_of_other_threads(web, monkeypatch):
    """Nor then does Ctrl-C, which takes the same way."""
    monkeypatch.setattr("lsq_scale._sources.tables.parts._JOINED_COUNT", 1)
    urls = [web.put(f"{number}.csv", saved(FRAME[number::4], "d.csv")) for number in range(4)]
    source = open_data(FORMULA, urls, {}).source
    ended = threading.Event()
    answered = []
    web.before = lambda name: name != "0.csv" and answered.append(ended.wait(30))
    with pytest.raises(ZeroDivisionError):
        source.reduce(lambda block: 1 / 0, int.__add__, Run(2))
    assert not answered
    ended.set()


def test_a_refused_call_leaves_no_request_behind(web):
    data = b"y,x\n" + b"1.5,2.5\n" * 200_000
    url = web.put("large.csv", data)
    released = threading.Event()
    waited_in_vain = []

    def stalled(body):
        if len(body) > len(data) // 2 and not released.wait(30):
            waited_in_vain.append(True)
            released.set()
        return body

    web.cut = stalled
    for _ in range(AT_ONCE + 1):
        with pytest.raises(ValueError, match="no column"):
            lsq.ols("y ~ typo", url)
    released.set()
    assert not waited_in_vain
