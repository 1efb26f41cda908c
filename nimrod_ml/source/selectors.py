"""One selector for each `source.method`: it decides which particles make up the source."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, TypeAlias

import numpy as np

from nimrod_ml.config.model import Config
from nimrod_ml.core.events import Events, Status
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.nuclides import Nuclide, parse_nuclide
from nimrod_ml.core.particles import TAGGED, Particles
from nimrod_ml.core.records import Array
from nimrod_ml.source import veto
from nimrod_ml.source.calorimetry import proton_temperature
from nimrod_ml.source.fitted_shares import fitted_chances, share_tables
from nimrod_ml.source.fitting import fit_sources
from nimrod_ml.source.members import Requirements, Sources, draw_sources
from nimrod_ml.source.record import Calibration
from nimrod_ml.source.spectra import light_spectra

Sample: TypeAlias = Callable[[], Iterable[Events]]  # gives the same chunks on every call
ANY_CHARGE = range(1, 256)
_RAPIDITY_CUT_SHIFT = 0.05  # for the systematic error


class Selector(ABC):
    """Finds the source in the events of one reaction."""

    seeks_projectile: ClassVar[bool] = False
    """Whether the events must hold clusters near the beam's velocity."""

    def __init__(self, config: Config, reaction: int, calibration: Calibration) -> None:
        self.config, self.settings, self.calibration = config, config.source, calibration
        self.index, self.reaction = reaction, config.reactions[reaction]

    @property
    def beam(self) -> Beam:
        beam = self.reaction.beam
        assert beam is not None  # the config demands one of every method that asks
        return beam

    @property
    def parent(self) -> Nuclide:
        """The nucleus whose N/Z the source is taken to have."""
        return parse_nuclide(self.reaction.projectile)

    @property
    def needs_sample(self) -> bool:
        """Whether `calibrate` has anything to learn."""
        return self.settings.neutrons == "balance"

    @abstractmethod
    def select(self, events: Events, charges: range) -> Sources:
        """The sources that have one of `charges`, and the status of every event."""

    def calibrate(self, sample: Sample) -> Calibration:
        """Learn from a sample of the reaction's events what single events cannot tell."""
        for charges in (self.settings.charges, ANY_CHARGE):  # a rare charge may not be in it
            found = ((events, self.select(events, charges)) for events in sample())
            if (temperature := proton_temperature(found, self.settings)) is not None:
                break
        classes = len(self.settings.multiplicity_classes) + 1
        return Calibration(neutron_temperature=[temperature or 0.0] * classes)

    def variations(self) -> list[tuple[str, str]]:
        """The method's own choices, as a name and an override, for the systematic error."""
        return []


class Everything(Selector):
    """Every particle: for a model that decays one source."""

    def select(self, events: Events, charges: range) -> Sources:
        chances = np.ones(len(events.particles.z), np.float32)
        return draw_sources(events, chances, charges, self._requirements(), self.config.seed)

    def _requirements(self) -> Requirements:
        return Requirements()


class Central(Everything):
    """Every particle, as the remains of projectile and target together.

    The veto drops an event whose particles, taken together, have gone far from the centre of mass
    toward the beam or the target: those are the seen half of a binary collision.
    """

    @property
    def parent(self) -> Nuclide:
        return self.beam.composite

    def _requirements(self) -> Requirements:
        if not self.settings.veto:
            return Requirements()
        centre = self.beam.centre_of_mass_rapidity
        low, high = (centre + veto.PROJECTILE_LIKE * (y - centre) for y in (0, self.beam.rapidity))
        return Requirements(None, (math.sinh(low), math.sinh(high)), Status.NOT_CENTRAL)


class Tagged(Selector):
    """The particles that pass `branches.source_tag`."""

    def select(self, events: Events, charges: range) -> Sources:
        chances = events.particles.flags & TAGGED != 0
        return draw_sources(events, chances, charges, Requirements(), self.config.seed)


class RapidityCut(Selector):
    """Every particle above one rapidity, in events that are not fusion-like."""

    seeks_projectile = True

    @cached_property
    def landmarks(self) -> veto.Landmarks:
        return veto.landmarks(self.beam, self.settings)

    def select(self, events: Events, charges: range) -> Sources:
        particles, marks = events.particles, self.landmarks
        found = veto.residues(particles, marks, marks.cut, self.settings)
        # Most events cannot reach a wanted charge whichever light particles join, and need no draw.
        hopeless = (found.heavy_charge > charges[-1]) | (
            found.heavy_charge + found.light_charge < charges[0]
        )
        status = events.status + (hopeless & events.usable) * np.uint8(Status.OTHER_CHARGE)
        required = Requirements(
            vetoed=found.fusion_like * np.uint8(Status.AMBIGUOUS_RESIDUE),
            rapidity_window=(marks.projectile_like if self.settings.veto else -np.inf, np.inf),
        )
        chances = self._chances(particles, found.multiplicity_class)
        sources = draw_sources(
            replace(events, status=status), chances, charges, required, self.config.seed
        )
        return replace(sources, multiplicity_class=found.multiplicity_class[sources.rows])

    def _chances(self, particles: Particles, event_class: Array) -> Array:
        momenta = particles.px, particles.py, particles.pz
        return np.asarray(veto.faster_than(self.landmarks.cut, particles.mass, *momenta))

    def variations(self) -> list[tuple[str, str]]:
        cuts = self.settings.rapidity_cut + np.array([-1, 1]) * _RAPIDITY_CUT_SHIFT
        return [("rapidity cut", f"source.rapidity_cut={cut:.4g}") for cut in cuts]


class ThreeSourceDraw(RapidityCut):
    """The method of Wang et al. (2020), Section II.

    A light particle joins by a random draw on its share in a three-source fit, and a heavier
    fragment by the rapidity cut.
    """

    @property
    def needs_sample(self) -> bool:
        return True

    @cached_property
    def share_tables(self) -> Array:
        return share_tables(self.calibration.fits, self.beam)

    def _chances(self, particles: Particles, event_class: Array) -> Array:
        return fitted_chances(particles, self.share_tables, event_class, self.landmarks.cut)

    def calibrate(self, sample: Sample) -> Calibration:
        spectra = light_spectra(sample(), self.beam, self.settings)
        with_neutrons = self.settings.neutrons == "measured"
        fits = fit_sources(*spectra, self.index, self.beam, self.config.detector, with_neutrons)
        protons = [fit.sources["quasi_projectile"] for fit in fits if fit.species == "p"]
        return Calibration(fits, [source.temperature for source in protons])

    def variations(self) -> list[tuple[str, str]]:
        seeds = [("assignment seed", f"seed={self.config.seed + step}") for step in (1, 2)]
        return super().variations() + seeds


_SELECTORS: dict[str, type[Selector]] = {
    "three-source": ThreeSourceDraw,
    "rapidity": RapidityCut,
    "central": Central,
    "all": Everything,
    "tag": Tagged,
}


def selector_for(config: Config, reaction: int, calibration: Calibration | None = None) -> Selector:
    """The selector of one reaction. Until it is given a calibration, it can only make one."""
    return _SELECTORS[config.source.method](config, reaction, calibration or Calibration())
