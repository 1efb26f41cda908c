"""However the work is split, run, killed and run again, the events are the same."""

import errno
import functools
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import uproot
from support import (
    AWKWARD_NAME,
    BRANCHES,
    assert_identical,
    cli,
    columns_of,
    command,
    config_of,
    read_tree,
    reduced,
    write_tree,
)

import nimrod_ml
from nimrod_ml.batch import stages
from nimrod_ml.batch.status import status
from nimrod_ml.engine.plan import Workspace
from nimrod_ml.engine.tasks import Worker
from nimrod_ml.errors import NimrodError
from nimrod_ml.io import finding
from nimrod_ml.io.inputs import Location, fingerprint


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


@pytest.mark.slow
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
    assert "request_memory = 2000" in (tmp_path / "batch" / "fit.sub").read_text()
    stages.merge(tmp_path)
    assert_identical(*(read_tree(out / "events.root") for out in (tmp_path, tmp_path / "local")))


def test_only_what_is_missing_is_done_again_even_after_a_move(campaign, tmp_path, ran):
    config, expected = campaign
    plan = stages.plan(config, tmp_path, tasks=5)
    assert_identical(reduced(config, tmp_path, threads=2), expected)
    ran.clear()
    Workspace(tmp_path).summary_path(plan.tasks["reduce"][3]).unlink()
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


@pytest.mark.slow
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
@pytest.mark.slow
def test_a_disk_that_fills_up_during_a_task_or_the_merge(campaign, tmp_path, tasks, room):
    config, expected = campaign
    stages.plan(config, tmp_path, tasks=tasks)
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    done = cli("reduce", config, "--out", tmp_path, "--skip-bad-files", preexec_fn=limit)
    assert (done.returncode, os.strerror(errno.EFBIG) in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "events.root").exists()
    assert_identical(reduced(config, tmp_path), expected)


@pytest.mark.slow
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
@pytest.mark.slow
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


def test_planning_many_files_opens_only_a_few(sample, tmp_path, monkeypatch):
    for index in range(60):
        write_tree(tmp_path / f"run{index:02}.root", columns_of(sample[index::60]))
    opened, open_input = set(), finding.open_input
    monkeypatch.setattr(finding, "open_input", lambda *a: opened.add(a[0]) or open_input(*a))
    config = config_of(
        tmp_path / "run*.root", source={"method": "three-source", "fit_events": 1000}
    )
    plan = stages.plan(config, tmp_path)
    sampled = [segment.file for task in plan.tasks["spectra"] for segment in task.segments]
    assert len(opened) == 8
    assert len(sampled) == pytest.approx(40, abs=3)
    assert max(np.diff([0, *sampled, 60])) <= 3


@pytest.fixture
def ran(monkeypatch):
    """The tasks that are carried out."""
    tasks, run = [], Worker.run
    monkeypatch.setattr(Worker, "run", lambda self, task: (tasks.append(task), run(self, task)))
    return tasks


def test_a_merge_leaves_no_second_copy_and_yet_no_task_is_done_twice(sample, tmp_path, ran):
    for index in range(3):
        own = sample[index::3]
        write_tree(tmp_path / f"run{index}.root", columns_of(own) | {"n": np.arange(len(own))})
    config = config_of(tmp_path / "run*.root", branches=BRANCHES | {"extra": "n"})
    config["source"]["charge"] = [3, 18]
    plan = stages.plan(config, out := tmp_path / "out", tasks=5)
    run_tasks(out, plan)
    stages.merge(out)
    expected = read_tree(out / "events.root")
    assert not list(out.glob("work/pieces/*.arrays"))
    assert status(out).stages["reduce"].done == len(ran) == 5

    run_tasks(out, plan)
    stages.merge(out)
    assert len(ran) == 5
    assert_identical(read_tree(out / "events.root"), expected)

    with uproot.open(out / "events.root") as file:
        middle = int(file["events/px"].member("fBasketSeek")[0]) + 500
    with (out / "events.root").open("r+b") as stream:
        stream.seek(middle)
        stream.write(bytes(8))
    with pytest.raises(NimrodError, match="has changed since it was merged"):
        stages.merge(out)
    assert status(out).stages["reduce"].done == 0
    assert_identical(reduced(config, out), expected)


def test_an_edit_that_keeps_the_size_of_an_input_is_seen(simulated, tmp_path, monkeypatch):
    events = read_tree(simulated)[:20_000]
    columns = columns_of(events) | {"w": np.ones(len(events))}
    path = write_tree(tmp_path / "in.root", columns, compression=None)
    config = config_of(path, branches=BRANCHES | {"weight": "w"})

    def set_weights(old, new):
        """Only 200 of them, which lie outside the samples of the file's digest."""
        old, new = (np.full(200, own, ">f8").tobytes() for own in (old, new))
        before = fingerprint(Location(str(path)))
        path.write_bytes(path.read_bytes().replace(old, new, 1))
        assert fingerprint(Location(str(path))) == before

    assert reduced(config, tmp_path / "out").weight.tolist()[0] == 1
    set_weights(1, 2)
    assert reduced(config, tmp_path / "out").weight.tolist()[0] == 2

    monkeypatch.setattr("nimrod_ml.engine.listing.READ_WHOLE_BYTES", 0)  # as for large files
    assert reduced(config, tmp_path / "out").weight.tolist()[0] == 2
    stages.plan(config, tmp_path / "jobs", tasks=2)
    stages.task(tmp_path / "jobs", "reduce", 0)
    set_weights(2, 3)
    assert reduced(config, tmp_path / "out").weight.tolist()[0] == 3
    with pytest.raises(NimrodError, match=r"in\.root has changed"):
        stages.task(tmp_path / "jobs", "reduce", 1)


def test_a_geometry_table_that_is_edited_during_a_campaign(sample, tmp_path):
    theta = np.degrees(np.arctan2(np.hypot(sample.px, sample.py), sample.pz))
    columns = columns_of(sample, "Z", "A") | {"energy": sample.energy - sample.mass}
    columns |= {"ring": theta // 2, "module": np.sign(sample.px)}
    table = tmp_path / "angles.csv"
    config = config_of(
        write_tree(tmp_path / "in.root", columns),
        branches={name: name for name in columns} | {"geometry": str(table)},
        units={"energy": "MeV", "angle": "deg"},
    )

    def write_angles(shift):
        rows = [f"{r},{m},{2 * r + shift},{90 - 90 * m}\n" for r in range(90) for m in (-1, 1)]
        table.write_text("ring,module,theta,phi\n" + "".join(rows))

    write_angles(1.0)
    plan = stages.plan(config, out := tmp_path / "out", tasks=2)
    stages.task(out, "reduce", 0)
    write_angles(1.5)
    with pytest.raises(NimrodError, match=r"angles\.csv has changed"):
        stages.task(out, "reduce", 1)
    write_angles(1.0)
    run_tasks(out, plan)
    write_angles(1.5)
    with pytest.raises(NimrodError, match=r"angles\.csv has changed"):
        stages.merge(out)
    assert_identical(reduced(config, out), reduced(config, tmp_path / "fresh"))
