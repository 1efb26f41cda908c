"""One selector for each `source.method`: it decides which particles make up the source."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from nimrod_ml.config.model import Config
from nimrod_ml.core.events import Events, Status
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.nuclides import Nuclide, parse_nuclide
from nimrod_ml.core.particles import TAGGED
from nimrod_ml.core.records import Array
from nimrod_ml.errors import FitError
from nimrod_ml.source import veto
from nimrod_ml.source.assignment import Layers, learnt_chances, likeliest_members
from nimrod_ml.source.calorimetry import EnergyBalance, proton_temperature, published_balance
from nimrod_ml.source.fitted_shares import drawn_members, share_tables
from nimrod_ml.source.fitting import fit_sources
from nimrod_ml.source.members import Requirements, Sources, sources_of
from nimrod_ml.source.record import Assignment, Calibration
from nimrod_ml.source.spectra import light_spectra
from nimrod_ml.source.weighted_calorimetry import weighted_balance

type Sample = Callable[[], Iterable[Events]]  # gives the same chunks on every call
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
        return self.settings.recipe == "paper" and self.settings.neutrons == "balance"

    @property
    def neutron_share(self) -> float:
        """The share of a reaction's free neutrons that are the source's."""
        return 1.0

    @abstractmethod
    def select(self, events: Events, charges: range) -> Sources:
        """The sources that have one of `charges`, and the status of every event."""

    def calibrate(self, sample: Sample) -> Calibration:
        """Learn from a sample of the reaction's events what single events cannot tell."""
        classes = len(self.settings.multiplicity_classes) + 1
        return Calibration(neutron_temperature=[self._proton_temperature(sample)] * classes)

    def _proton_temperature(self, sample: Sample) -> float:
        for charges in (self.settings.charges, ANY_CHARGE):  # a rare charge may not be in it
            found = ((events, self.select(events, charges)) for events in sample())
            if (temperature := proton_temperature(found, self.settings)) is not None:
                return temperature
        return 0.0

    def balance(self, events: Events, sources: Sources) -> EnergyBalance:
        """The terms of Eq. 1 for the sources that `select` found in `events`."""
        settings, detector = self.settings, self.config.detector
        if settings.recipe == "paper":
            return published_balance(sources, self.parent, settings, self.calibration)
        counted = None
        if settings.neutrons == "counted" and detector and detector.neutron_efficiency:
            signal = events.values["neutron_count"][sources.rows] - detector.neutron_background
            counted = signal / detector.neutron_efficiency * self.neutron_share
        extra = events.values.get("extra_energy", np.zeros(len(events)))[sources.rows]
        return weighted_balance(
            sources, self.parent, settings, self.calibration.assignment, counted, extra
        )

    def variations(self) -> list[tuple[str, str]]:
        """The method's own choices, as a name and an override, for the systematic error."""
        return []


class Everything(Selector):
    """Every particle: for a model that decays one source."""

    def select(self, events: Events, charges: range) -> Sources:
        is_member = np.ones(len(events.particles.z), bool)
        return sources_of(events, is_member, charges, self._requirements())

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


class QuasiProjectile(Selector):
    """What the methods share that seek the projectile's remains among other sources."""

    seeks_projectile = True

    @property
    def neutron_share(self) -> float:
        projectile, whole = self.beam.projectile, self.beam.composite
        return (projectile.a - projectile.z) / max(whole.a - whole.z, 1)

    def fitted(self, sample: Sample, consequence: str) -> Calibration:
        """The three-source fits, and a warning that ends in `consequence` if any fails."""
        spectra = light_spectra(sample(), self.beam, self.settings)
        fits = fit_sources(*spectra, self.index, self.beam, self.config.detector, self.settings)
        if not (failed := [f"{fit.species} ({fit.failure})" for fit in fits if not fit.valid]):
            return Calibration(fits)
        warning = (
            f"The three-source fit of {self.reaction.name} failed for "
            f"{'; '.join(dict.fromkeys(failed))}. {consequence} Check the beam energy, the units, "
            "the frame and [detector]."
        )
        return Calibration(fits, warnings=[warning])


class Tagged(Selector):
    """The particles that pass `branches.source_tag`."""

    def select(self, events: Events, charges: range) -> Sources:
        return sources_of(events, events.particles.flags & TAGGED != 0, charges, Requirements())


class RapidityCut(QuasiProjectile):
    """Every particle above one rapidity, in events that are not fusion-like."""

    @cached_property
    def landmarks(self) -> veto.Landmarks:
        return veto.landmarks(self.beam, self.settings)

    def select(self, events: Events, charges: range) -> Sources:
        marks, event_class = (
            self.landmarks,
            veto.multiplicity_classes(events.particles, self.settings),
        )
        is_member, charge = self._members(events, event_class)
        fits = (charge >= charges[0]) & (charge <= charges[-1])
        status = events.status + (events.usable & ~fits) * np.uint8(Status.OTHER_CHARGE)
        required = Requirements()
        if self.settings.veto:
            is_fused = veto.fusion_like(events.particles, fits, marks, marks.cut)
            vetoed = is_fused * np.uint8(Status.AMBIGUOUS_RESIDUE)
            required = Requirements(vetoed, (marks.projectile_like, np.inf))
        sources = sources_of(replace(events, status=status), is_member, charges, required)
        return replace(sources, multiplicity_class=event_class[sources.rows])

    def _members(self, events: Events, event_class: Array) -> tuple[Array, Array]:
        """Whether each particle joins the source, and the charge of each event's."""
        particles = events.particles
        momenta = particles.px, particles.py, particles.pz
        is_member = veto.faster_than(self.landmarks.cut, particles.mass, *momenta)
        return is_member, particles.total(particles.z * is_member)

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
        return share_tables(self.calibration.fits, self.beam, self.landmarks.cut)

    def _members(self, events: Events, event_class: Array) -> tuple[Array, Array]:
        cut, seed = self.landmarks.cut, self.config.seed
        return drawn_members(events, self.share_tables, event_class, cut, seed)

    def calibrate(self, sample: Sample) -> Calibration:
        found = self.fitted(
            sample, "Those species join by the rapidity cut, and add no unseen particles."
        )
        protons = [fit for fit in found.fits if fit.species == "p"]
        measured = 0.0
        if not all(fit.valid for fit in protons):
            measured = ThreeSourceDraw(self.config, self.index, found)._proton_temperature(sample)
        temperatures = [
            fit.sources["quasi_projectile"].temperature if fit.valid else measured
            for fit in protons
        ]
        return replace(found, neutron_temperature=temperatures)

    def variations(self) -> list[tuple[str, str]]:
        seeds = [("assignment seed", f"seed={self.config.seed + step}") for step in (1, 2)]
        return super().variations() + seeds


class Learnt(QuasiProjectile):
    """A network gives each particle's chance of belonging to the source, and judges the event.

    The likeliest particles are the source's fragments; the calorimetry weighs all by their chances.
    `learning.calibrating` trains the network.
    """

    @property
    def needs_sample(self) -> bool:
        return True

    @property
    def assignment(self) -> Assignment:
        assert self.calibration.assignment is not None  # `select` comes after the fit stage
        return self.calibration.assignment

    @property
    def neutron_share(self) -> float:
        learnt = self.assignment.neutron_share
        return learnt if math.isfinite(learnt) else super().neutron_share

    @cached_property
    def _layers(self) -> Layers:
        return Layers(
            **{
                name: np.ascontiguousarray(own, np.float32)
                for name, own in self.assignment.layers.items()
            }
        )

    def select(self, events: Events, charges: range) -> Sources:
        particles = events.particles
        chances, has_source = learnt_chances(particles, self._layers, self.beam, charges[0])
        members = likeliest_members(chances, particles.offsets, particles.z)
        vetoed = ((has_source < self.assignment.least_chance) & self.settings.veto) * np.uint8(
            Status.NO_SOURCE
        )
        sources = sources_of(events, members, charges, Requirements(vetoed))
        own = np.repeat(sources.status == Status.SELECTED.value, particles.counts)
        return replace(sources, candidates=(particles.take(sources.rows), chances[own]))

    def calibrate(self, sample: Sample) -> Calibration:
        """The fits feed nothing here, but a failed one is the plainest sign of a wrong config."""
        try:
            return self.fitted(sample, "The learnt assignment does not use this fit.")
        except FitError:  # too few events for it
            return Calibration()

    def variations(self) -> list[tuple[str, str]]:
        return [("assignment seed", f"seed={self.config.seed + step}") for step in (1, 2)]


_SELECTORS: dict[str, type[Selector]] = {
    "three-source": ThreeSourceDraw,
    "rapidity": RapidityCut,
    "central": Central,
    "all": Everything,
    "tag": Tagged,
}


def selector_for(config: Config, reaction: int, calibration: Calibration | None = None) -> Selector:
    """The selector of one reaction. Until it is given a calibration, it can only make one."""
    kind = Learnt if config.source.is_learnt else _SELECTORS[config.source.method]
    return kind(config, reaction, calibration or Calibration())
