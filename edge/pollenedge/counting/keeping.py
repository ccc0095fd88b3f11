"""Keep a file's flagged particles, and queue the messages that announce them."""

import msgspec
import numpy as np

from pollenedge.arrays import Array
from pollenedge.flags import flag_names
from pollenedge.frames.batch import is_simulated, iso_times, particle_ids
from pollenedge.model.bundle import Bundle
from pollenedge.pipeline import Reading
from pollenedge.settings import Flagging
from pollenedge.store.particles import Kept, ParticleTable

PARTICLES_PER_MESSAGE = 250


class FlaggedParticle(msgspec.Struct):
    id: str
    time: str
    label: str
    confidence: float
    flags: tuple[str, ...]


class Flagged(msgspec.Struct):
    particles: list[FlaggedParticle]
    simulated: bool
    schema: int = 1


def keep_particles(
    table: ParticleTable,
    reading: Reading,
    is_new: Array,
    bundle: Bundle,
    model_id: int,
    settings: Flagging,
) -> None:
    positions = np.array([place for place in reading.kept_frames if is_new[place]], int)
    if not len(positions):
        return
    headers = reading.headers[positions]
    kept = [
        Kept(
            identity,
            time_ms,
            model_id,
            bundle.class_names[label],
            confidence,
            flags,
            simulated,
            frame,
        )
        for identity, time_ms, (_, label, confidence, flags), simulated, frame in zip(
            particle_ids(headers),
            headers["time_ms"].tolist(),
            reading.verdicts[positions].tolist(),
            (is_simulated(headers) | bundle.simulated).tolist(),
            map(reading.kept_frames.__getitem__, positions.tolist()),
            strict=True,
        )
    ]
    table.add(kept, int(settings.budget_mb * 1e6), settings.samples_per_taxon)
    flagged = [particle for particle in kept if particle.flags]
    for start in range(0, len(flagged), PARTICLES_PER_MESSAGE):
        some = flagged[start : start + PARTICLES_PER_MESSAGE]
        message = Flagged(describe(some), any(particle.simulated for particle in some))
        table.announce(msgspec.json.encode(message))


def describe(particles: list[Kept]) -> list[FlaggedParticle]:
    times = iso_times([particle.time_ms for particle in particles])
    return [
        FlaggedParticle(
            kept.id, time, kept.label, round(kept.confidence, 6), flag_names(kept.flags)
        )
        for kept, time in zip(particles, times, strict=True)
    ]
