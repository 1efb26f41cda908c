import numpy as np
import pytest
from scipy.stats import kstest

from nimrod_ml.core.draws import Purpose, keys, uniform
from nimrod_ml.core.files import replacing, write_file
from nimrod_ml.core.kinematics import Beam, boost
from nimrod_ml.core.nuclides import NEUTRON_MASS, Nuclide, masses, parse_nuclide
from nimrod_ml.core.records import Estimate
from nimrod_ml.core.threads import thread_count


@pytest.mark.parametrize(
    ("z", "a", "codata"), [(1, 1, 938.27209), (1, 2, 1875.61294), (2, 4, 3727.37941)]
)
def test_masses_are_nuclear(z, a, codata):
    assert Nuclide(z, a).mass == pytest.approx(codata, abs=2e-4)


def test_an_untabulated_nuclide_weighs_as_much_as_its_parts():
    proton = Nuclide(1, 1).mass
    assert masses()[4, 4] == pytest.approx(4 * proton)
    assert masses()[0, 2] == pytest.approx(2 * NEUTRON_MASS)
    assert np.isnan(masses()[[5, 1], [4, 60]]).all()


@pytest.mark.parametrize("name", ["40Ar", "Ar40", "ar-40", " 40AR "])
def test_nuclide_names(name):
    assert parse_nuclide(name) == (18, 40)


def test_beam_at_47_mev():
    beam = Beam(Nuclide(18, 40), Nuclide(13, 27), 47.0)
    assert (beam.velocity, beam.rapidity) == pytest.approx((0.30637, 0.31653), abs=1e-5)
    assert Beam(beam.projectile, beam.projectile, 47.0).centre_of_mass_rapidity == pytest.approx(
        beam.rapidity / 2
    )


def test_a_boost_to_a_particles_own_frame_stops_it():
    momentum, mass = np.array([[100.0], [-50.0], [700.0]]), np.array([1875.6])
    own, kinetic = boost(momentum, mass, momentum / np.hypot(np.linalg.norm(momentum), mass))
    np.testing.assert_allclose([*own.ravel(), *kinetic], 0, atol=1e-9)


def test_draws_are_uniform_and_streams_independent():
    entry = np.arange(50_000)
    first, *others = (
        uniform(keys(s, p, f, entry))
        for s, p, f in [
            (1, Purpose.ASSIGNMENT, 0),
            (2, Purpose.ASSIGNMENT, 0),
            (1, Purpose.GROUP, 0),
            (1, Purpose.ASSIGNMENT, 1),
        ]
    )
    assert kstest(first, "uniform").pvalue > 0.01
    assert np.abs(np.corrcoef([first, np.roll(first, 1), *others])[0, 1:]).max() < 0.02


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def interrupted():
        with replacing(tmp_path / "file") as scratch:
            scratch.write_text("half")
            raise OSError("disk full")

    write_file(tmp_path / "file", "old")
    with pytest.raises(OSError, match="disk full"):
        interrupted()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_pdg_rounding():
    assert str(Estimate(3.1, 0.2)) == "3.10 ± 0.20"
    assert str(Estimate(0.89784, 0.00042)) == "0.8978 ± 0.0004"
    assert [str(Estimate(5.7912, e)) for e in (0.0234, 0.047, 0.097)] == [
        "5.791 ± 0.023",
        "5.79 ± 0.05",
        "5.79 ± 0.10",
    ]


def test_threads_follow_the_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    assert (thread_count(), thread_count(5)) == (3, 5)
