"""What a released version stored keeps opening. Never regenerate these files; add new ones."""

import shutil

import numpy as np
from support import PROJECT, read_tree

import nimrod_ml
from nimrod_ml.engine.event_file import read_reduction

FORMAT_1 = PROJECT / "tests" / "stored" / "format_1"


def test_format_1(tmp_path, monkeypatch):
    out = shutil.copytree(FORMAT_1, tmp_path / "out")
    stored = nimrod_ml.plot(out)
    applied = read_tree(nimrod_ml.apply_networks(out, out), "applied")
    derived = read_tree(out / "results.root", "derived")
    np.testing.assert_allclose(applied.latent, derived.latent, atol=1e-4)

    monkeypatch.setattr("nimrod_ml.publish.outputs.publish", lambda *arguments: None)
    again = nimrod_ml.analyse(read_reduction(out).config, out)
    assert again.events == stored.events
    np.testing.assert_allclose(again.caloric.temperature, stored.caloric.temperature, rtol=1e-9)
