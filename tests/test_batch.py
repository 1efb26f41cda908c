"""However the work is split, run, killed and run again, the events are the same."""

import errno
import functools
import http.server
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from support import (
    SHARED,
    assert_identical,
    cli,
    columns_of,
    command,
    config_of,
    needs,
    read_tree,
    reduced,
    write_tree,
)

import nimrod_ml
from nimrod_ml.batch import stages
from nimrod_ml.batch.status import status
from nimrod_ml.engine import access
from nimrod_ml.engine.event_file import read_reduction
from nimrod_ml.engine.plan import Workspace
from nimrod_ml.engine.tasks import Worker
from nimrod_ml.errors import NimrodError

AWKWARD_NAME = 'it\'s a "$HOME" $(touch pwned) `x` 100%'
CONFIG = """
[[reactions]]
projectile = "40Ar"
target = "27Al"
beam_energy = 47.0
files = ["run*.root:events"]
[branches]
Z = "Z"
A = "A"
px = "px"
py = "py"
pz = "pz"
weight = "ex_true"
[units]
momentum = "MeV/c"
[source]
fit_events = 20000
recipe = "paper"
[autoencoder]
compare_layers = []
"""


@pytest.fixture(scope="module")
def campaign(simulated, tmp_path_factory):
    """A config beside three files of unequal size, and what one thread makes of them."""
    folder, events = tmp_path_factory.mktemp("campaign"), read_tree(simulated)
    for index, rows in enumerate((slice(0, 30_000), slice(30_000, 30_300), slice(30_300, 45_000))):
        write_tree(
            folder / f"run{index}.root",
            columns_of(events[rows], "Z", "A", "px", "py", "pz", "ex_true"),
        )
    (folder / "campaign.toml").write_text(CONFIG)
    return folder / "campaign.toml", reduced(
        folder / "campaign.toml", folder / "expected", threads=1
    )


def run_tasks(out, plan):
    for stage, finish in (("spectra", stages.fit), ("reduce", lambda out: None)):
        for index in reversed(range(len(plan.tasks[stage]))):
            stages.task(out, stage, index)
        finish(out)


@pytest.mark.parametrize("method", ["three-source", "rapidity"])
@pytest.mark.parametrize("tasks", [1, 37])
def test_any_split_gives_the_same_events(campaign, tmp_path, tasks, method):
    config = nimrod_ml.load_config(campaign[0], [f"source.method={method}"])
    plan = stages.plan(config, tmp_path, tasks=tasks)
    assert len(plan.tasks["reduce"]) == tasks
    run_tasks(tmp_path, plan)
    stages.merge(tmp_path)
    assert_identical(
        read_tree(tmp_path / "events.root"), reduced(config, tmp_path / "local", threads=2)
    )


def test_tasks_apply_the_learnt_assignment_without_tensorflow_and_alike_for_any_split(
    campaign, tmp_path
):
    config = nimrod_ml.load_config(campaign[0], ["source.recipe=learnt"])
    local = cli(
        "reduce", campaign[0], "--out", tmp_path / "local", "--set", "source.recipe=learnt",
        environment={"PYTHONPROFILEIMPORTTIME": "1"},
    )  # fmt: skip
    assert "numba" in local.stderr
    assert " tensorflow" not in local.stderr
    run_tasks(tmp_path, stages.plan(config, tmp_path, tasks=37))
    assert "request_memory = 3000" in (tmp_path / "batch" / "fit.sub").read_text()
    stages.merge(tmp_path)
    assert_identical(*(read_tree(out / "events.root") for out in (tmp_path, tmp_path / "local")))


def test_only_what_is_missing_is_done_again_even_after_a_move(campaign, tmp_path, monkeypatch):
    config, expected = campaign
    plan, ran, run = stages.plan(config, tmp_path, tasks=5), [], Worker.run
    assert_identical(reduced(config, tmp_path, threads=2), expected)
    monkeypatch.setattr(Worker, "run", lambda self, task: (ran.append(task), run(self, task)))
    Workspace(tmp_path).data_path(plan.tasks["reduce"][3]).unlink()
    moved = shutil.copytree(config.parent, tmp_path / AWKWARD_NAME) / config.name
    assert_identical(reduced(moved, tmp_path), expected)
    assert ran == [plan.tasks["reduce"][3]]
    other_seed = reduced(nimrod_ml.load_config(moved, ["seed=2"]), tmp_path)
    assert other_seed.entry.tolist() != expected.entry.tolist()


def test_merge_refuses_missing_doubled_damaged_and_stale_pieces(campaign, tmp_path):
    config = shutil.copytree(campaign[0].parent, tmp_path / "inputs") / campaign[0].name
    plan, workspace = stages.plan(config, tmp_path, tasks=4), Workspace(tmp_path)
    first, second = plan.tasks["reduce"][:2]
    with pytest.raises(NimrodError, match="not fitted yet"):
        stages.task(tmp_path, "reduce", 1)
    state = status(tmp_path).stages["reduce"]
    assert (state.done, list(state.failed), state.missing) == (0, [1], [0, 2, 3])
    for spoil, message in (
        (workspace.summary_path(first).unlink, r"1 reduce tasks are missing \(0\)"),
        (
            lambda: shutil.copy(workspace.summary_path(second), workspace.summary_path(first)),
            "doubled",
        ),
        (lambda: os.truncate(workspace.data_path(first), 1000), "damaged"),
        (
            lambda: shutil.copy(config.with_name("run0.root"), config.with_name("run1.root")),
            "stale",
        ),
    ):
        assert not status(tmp_path).merged
        run_tasks(tmp_path, plan)
        spoil()
        with pytest.raises(NimrodError, match=message):
            stages.merge(tmp_path)
    assert not (tmp_path / "events.root").exists()


def test_being_killed_loses_nothing(campaign, tmp_path):
    config, expected = campaign
    stages.plan(config, tmp_path, tasks=37)
    rng, pieces, killed = random.Random(1), Workspace(tmp_path).pieces, 0
    for done in (1, 2, 8, 19, 30, 39):
        with subprocess.Popen(
            command("reduce", config, "--out", tmp_path),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            while process.poll() is None and len(list(pieces.glob("*.json"))) < done:
                time.sleep(0.001)
            time.sleep(rng.uniform(0, 0.01))
            process.kill()
        killed += process.returncode == -signal.SIGKILL
    assert killed >= 4
    assert_identical(reduced(config, tmp_path), expected)
    assert not list(tmp_path.rglob("*.part"))


def test_two_copies_of_a_task_at_once(campaign, tmp_path):
    plan = stages.plan(campaign[0], tmp_path, tasks=1)
    run_tasks(tmp_path, plan)
    copies = [
        threading.Thread(
            target=Worker(plan, Workspace(tmp_path), {}).run, args=plan.tasks["reduce"]
        )
        for _ in range(3)
    ]
    for action in ("start", "join"):
        for copy in copies:
            getattr(copy, action)()
    stages.merge(tmp_path)
    assert_identical(read_tree(tmp_path / "events.root"), campaign[1])


@pytest.mark.parametrize(("tasks", "room"), [(1, 300_000), (37, 400_000)])
def test_a_disk_that_fills_up_during_a_task_or_the_merge(campaign, tmp_path, tasks, room):
    config, expected = campaign
    stages.plan(config, tmp_path, tasks=tasks)
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    done = cli("reduce", config, "--out", tmp_path, "--skip-bad-files", preexec_fn=limit)
    assert (done.returncode, os.strerror(errno.EFBIG) in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "events.root").exists()
    assert_identical(reduced(config, tmp_path), expected)


def test_a_worker_needs_no_home_display_or_tensorflow(campaign, tmp_path):
    stages.plan(campaign[0], tmp_path)
    # A file where each cache folder would go is as good as a read-only disk, even for root.
    install = shutil.copytree(
        Path(nimrod_ml.__file__).parent,
        tmp_path / "site" / "nimrod_ml",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for folder in [install, *filter(Path.is_dir, install.iterdir())]:
        (folder / "__pycache__").touch()
    environment = {
        "PYTHONPATH": str(install.parent),
        "HOME": os.devnull,
        "TMPDIR": str(tmp_path),
        "PYTHONPROFILEIMPORTTIME": "1",
        "NUMBA_DEBUG_CACHE": "1",
    }
    first, second = (
        subprocess.run(
            command("batch", "task", tmp_path, "spectra", index),
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=True,
        )
        for index in (0, 1)
    )
    assert "data saved to" in first.stdout
    assert "data saved to" not in second.stdout
    assert not re.search(" (tensorflow|matplotlib)", second.stderr)


@pytest.mark.filterwarnings("ignore")  # a killed worker leaves its sockets to the garbage collector
def test_dask_with_a_lost_worker(campaign, tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    config, expected = campaign
    stages.plan(config, tmp_path, tasks=37)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        distributed.LocalCluster(
            **options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        victim = next(iter(client.run(os.getpid).values()))
        with subprocess.Popen(
            command("reduce", config, "--out", tmp_path, "--scheduler", cluster.scheduler_address)
        ) as process:
            while (
                process.poll() is None and len(list(Workspace(tmp_path).pieces.glob("*.json"))) < 12
            ):
                time.sleep(0.002)
            os.kill(victim, signal.SIGKILL)
        assert process.returncode == 0
        assert_identical(read_tree(tmp_path / "events.root"), expected)
        assert_identical(reduced(config, tmp_path / "python", client=client), expected)


@needs("slurmctld")
@pytest.mark.skipif(
    not (SHARED / "tools").exists() or os.geteuid() != 0,
    reason="needs ../shared/tools/slurm-local, and root",
)
def test_a_real_slurm_cluster(campaign, tmp_path):
    config, expected = campaign
    out = tmp_path / AWKWARD_NAME
    stages.plan(config, out, tasks=3)
    stages.task(out, "spectra", 0)
    wait = 'for i in $(seq 200); do [ -z "$(squeue -h)" ] && break; sleep 1; done'
    # The test cluster declares no memory.
    script = f"{status(out).resubmit['slurm']} --mem=0 && {wait}"
    subprocess.run([SHARED / "tools" / "slurm-local", "sh", "-c", script], check=True, cwd=tmp_path)
    assert status(out).merged, [log.read_text() for log in out.glob("batch/logs/*")]
    assert_identical(read_tree(out / "events.root"), expected)
    assert (out / "report.html").exists()
    assert (
        len(list(out.glob("batch/logs/spectra-*")))
        == len(Workspace(out).load().tasks["spectra"]) - 1
    )
    assert not list(tmp_path.rglob("pwned"))


def dry_run(out, name):
    call = ["condor_submit", "-dry-run", "-", f"{name}.sub"]
    done = subprocess.run(
        call,
        cwd=out / "batch",
        env=os.environ | {"CONDOR_CONFIG": "ONLY_ENV"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@needs("condor_submit")
def test_htcondor_accepts_the_submit_files(campaign, tmp_path):
    out = tmp_path / AWKWARD_NAME
    stages.plan(campaign[0], out, tasks=3)
    jobs = re.findall(r"JOB (\w+)", (out / "batch" / "campaign.dag").read_text())
    assert jobs == ["spectra", "fit", "reduce", "merge", "analyse"]
    ads = {name: dry_run(out, name) for name in jobs}
    assert re.findall(r'Args="(.*)"', ads["reduce"]) == [
        f"batch task .. reduce {i}" for i in range(3)
    ]
    assert "RequestMemory=2000" in ads["merge"]
    assert "$(touch pwned)" in re.search(r"^Iwd=.*", ads["merge"], re.MULTILINE)[0]


SERVE_AND_RUN = """
ip link set lo up
data=$1; shift
xrootd -R nobody -p 21094 -a "$data/admin" -l "$data/admin/log" "$data" & server=$!
trap 'kill $server' EXIT
for i in $(seq 100); do ss -ltn | grep -q 21094 && break; sleep 0.1; done
"$@"
"""


@needs("xrootd")
@needs("ip")
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for a network namespace")
def test_reading_from_a_real_xrootd_server(campaign, tmp_path):
    """xrootd listens on every interface, so it runs in a namespace that has only loopback."""
    pytest.importorskip("fsspec_xrootd", reason="needs the remote extra")
    with tempfile.TemporaryDirectory() as data:
        for path in campaign[0].parent.glob("run*.root"):
            shutil.copy(path, data)
        Path(data).chmod(0o777)
        Path(data, "admin").mkdir()
        shutil.chown(Path(data, "admin"), "nobody")
        files = f"reactions.0.files=root://127.0.0.1:21094/{data}/run*.root:events"
        reduce = command("reduce", campaign[0], "--out", tmp_path, "--set", files)
        subprocess.run(
            ["unshare", "--net", "sh", "-ec", SERVE_AND_RUN, "sh", data, *reduce],
            check=True,
            timeout=120,
        )
    assert_identical(read_tree(tmp_path / "events.root"), campaign[1])


class RangeHandler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self, body=False):
        if body and next(self.server.failures, False):
            self.send_error(503)
            return
        data = (self.server.folder / self.path[1:].partition("?")[0]).read_bytes()
        if asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            data = data[int(asked[1]) : int(asked[2]) + 1]
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data * body)

    def do_GET(self):
        self.do_HEAD(body=True)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def served(campaign):
    """The campaign's config, with its files behind HTTP on loopback. One request fails."""
    pytest.importorskip("aiohttp", reason="needs the remote extra")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), RangeHandler) as server:
        server.folder, server.failures = campaign[0].parent, iter([False] * 9 + [True])
        threading.Thread(target=server.serve_forever).start()
        urls = [
            f"http://127.0.0.1:{server.server_port}/run{i}.root?token=secret:events"
            for i in range(3)
        ]
        yield f"reactions.0.files={urls}"
        server.shutdown()


def test_nodes_with_no_shared_disk_read_over_http(campaign, served, tmp_path):
    """Plays HTCondor's part: each job gets a sandbox with only the files that it asks for."""
    (python := tmp_path / "bin" / "python").parent.mkdir()
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    with tarfile.open(tmp_path / "my env.tar.gz", "w:gz") as archive:
        archive.add(python.parent, "bin")
    out, batch = tmp_path / "out", tmp_path / "out" / "batch"
    planned = cli(
        "batch",
        "plan",
        campaign[0],
        "--out",
        out,
        "--set",
        served,
        "--set",
        "source.fit_events=20000",
        "--tasks",
        2,
        "--environment",
        tmp_path / "my env.tar.gz",
    )
    assert planned.returncode == 0, planned.stderr
    for stage, merge in (("spectra", ["--fits"]), ("reduce", [])):
        text = (batch / f"{stage}.sub").read_text()
        for index, key in re.findall(r"^(\d+) (\w+)$", text, re.MULTILINE):
            (sandbox := tmp_path / f"{stage}{index}").mkdir()
            for name in re.search(r"transfer_input_files = (.*)", text)[1].split(", "):
                shutil.copy(batch / name, sandbox)
            subprocess.run([batch / "shipped.sh", stage, index], cwd=sandbox, check=True)
            for source, target in re.findall(r"(\$\(key\)\.\w+) = ([^;\"]+)", text):
                shutil.copy(
                    sandbox / source.replace("$(key)", key), batch / target.replace("$(key)", key)
                )
        assert cli("batch", "merge", out, *merge).returncode == 0
        if shutil.which("condor_submit"):
            assert "TransferOutputRemaps" in dry_run(out, stage)
    assert_identical(read_tree(out / "events.root"), campaign[1])
    assert "secret" not in repr(read_reduction(out))


def test_planning_many_files_opens_only_a_few(sample, tmp_path, monkeypatch):
    for index in range(60):
        write_tree(tmp_path / f"run{index:02}.root", columns_of(sample[index::60]))
    opened, open_input = [], access.open_input
    monkeypatch.setattr(access, "open_input", lambda *a: opened.append(a) or open_input(*a))
    config = config_of(
        tmp_path / "run*.root", source={"method": "three-source", "fit_events": 1000}
    )
    plan = stages.plan(config, tmp_path)
    sampled = [segment.file for task in plan.tasks["spectra"] for segment in task.segments]
    assert len(opened) == 8
    assert len(sampled) == pytest.approx(40, abs=3)
    assert max(np.diff([0, *sampled, 60])) <= 3
