"""A period's counts and concentrations, as they are published. See docs/topics.md."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from pollenedge.counting.messages import Concentration, Counts
from pollenedge.counting.minute import Minute
from pollenedge.counting.poisson import poisson_interval
from pollenedge.model.manifest import ModelName
from pollenedge.settings import Taxon, taxon_settings
from pollenedge.store import Store
from pollenedge.times import MINUTE_S, PERIODS_S, iso


class Reporter:
    def __init__(
        self,
        store: Store,
        station: str,
        taxa: dict[str, Taxon],
        maintenance: Sequence[tuple[int, int]] = (),
    ) -> None:
        self._store, self._station, self._maintenance = store, station, maintenance
        self.set_scales(taxa)

    def set_scales(self, taxa: dict[str, Taxon]) -> None:
        self._scale = cache(lambda name: taxon_settings(taxa, name).scale or 1.0)

    def period(self, period: str, start: int) -> Counts:
        """The counts of a period that has at least one booked minute."""
        return self.span(period, start, start + PERIODS_S[period])

    def last_hour(self) -> Counts | None:
        """The 60 minutes up to the newest one counted."""
        booked = self._store.minutes.first_and_last()
        return booked and self.span("60m", booked[1] - 59 * MINUTE_S, booked[1] + MINUTE_S)

    def span(self, period: str, start: int, end: int) -> Counts:
        windows = [range(a, b) for a, b in self._maintenance if a < end and b > start]
        total = _Sum(
            minute.in_maintenance() if windows and any(first in w for w in windows) else minute
            for first, minute in self._store.minutes.between(start, end)
        )
        # After a change of model, a class has only the air of the minutes that looked for it.
        volumes: dict[str, float] = {}
        pollen: set[str] = set()
        for model_ids, volume in total.volume_by_models.items():
            known = {c.name: c for i in model_ids for c in self._store.models.get(i).classes}
            for entry in known.values():
                volumes[entry.name] = volumes.get(entry.name, 0) + volume
                pollen.update([entry.name] * entry.pollen)
        if len({i for ids in total.volume_by_models for i in ids}) > 1:
            total.quality.add("mixed_models")
        volume_m3 = sum(total.volume_by_models.values())
        taxa, total_pollen = self._concentrations(total.taxa, volumes, pollen, volume_m3)
        accepted = total.taxa.total() + total.unassigned
        model = self._store.models.get(total.last_model_id)
        return Counts(
            station=self._station,
            period=period,
            revision=self._store.minutes.revision(start, end),
            start=iso(start),
            end=iso(end),
            covered_s=round(total.covered_s, 3),
            volume_m3=round(volume_m3, 9),
            detected=accepted + total.rejected.total(),
            accepted=accepted,
            rejected=dict(sorted(total.rejected.items())),
            unassigned=total.unassigned,
            taxa=taxa,
            total_pollen=total_pollen,
            quality=sorted(total.quality),
            simulated=total.simulated,
            model=ModelName(model.name, model.sha256),
        )

    def _concentrations(
        self, counts: Counter[str], volumes: dict[str, float], pollen: set[str], volume_m3: float
    ) -> tuple[dict[str, Concentration], Concentration]:
        rows = [(counts[name], self._scale(name), v) for name, v in volumes.items()]
        of_pollen = [row for name, row in zip(volumes, rows, strict=True) if name in pollen]
        count = sum(n for n, _, _ in of_pollen)
        # The scale that makes the total the sum of its taxa; with nothing seen, the largest.
        scale = max((scale for _, scale, _ in of_pollen), default=1.0)
        if count:
            scale = sum(n * s * (volume_m3 / v if v else 1) for n, s, v in of_pollen) / count
        rows.append((count, round(scale, 6), volume_m3))
        *taxa, total = (Concentration(n, s, *_per_m3(n, s, v)) for n, s, v in rows)
        return dict(zip(volumes, taxa, strict=True)), total


class _Sum:
    def __init__(self, minutes: Iterable[Minute]) -> None:
        self.volume_by_models: dict[tuple[int, ...], float] = {}
        self.rejected: Counter[str] = Counter()
        self.taxa: Counter[str] = Counter()
        self.quality: set[str] = set()
        self.covered_s, self.unassigned, self.simulated, self.last_model_id = 0.0, 0, False, 0
        for minute in minutes:
            self.last_model_id, ids = minute.model_id, (minute.model_id, *minute.earlier_model_ids)
            volume_m3 = minute.measured_s / MINUTE_S * minute.flow_l_min / 1000
            self.volume_by_models[ids] = self.volume_by_models.get(ids, 0) + volume_m3
            for totals, counts in ((self.rejected, minute.rejected), (self.taxa, minute.taxa)):
                for name, count in counts.items():  # thrice as fast as Counter.update
                    totals[name] = totals.get(name, 0) + count
            self.quality |= minute.quality
            self.covered_s += minute.measured_s
            self.unassigned += minute.unassigned
            self.simulated |= minute.simulated


@lru_cache(maxsize=4096)  # most taxa have the same few counts, minute after minute
def _per_m3(count: int, scale: float, volume_m3: float) -> tuple[float | None, ...]:
    """The concentration and its exact 95% Poisson interval."""
    if not volume_m3:
        return None, None, None
    low, high = poisson_interval(count)
    # Significant digits, so that one grain in a season does not round to zero.
    return tuple(float(f"{value * scale / volume_m3:.7g}") for value in (count, low, high))


def sum_of_classes(classes: list[Concentration]) -> Concentration:
    """Several classes as one. The interval is exact where their scales and volumes are alike."""
    measured = [(c.count, c.per_m3 or 0, c.high) for c in classes if c.high is not None]
    if len(measured) < 2:
        return next(
            (c for c in classes if c.high is not None), Concentration(0, 1, None, None, None)
        )
    count, per_m3 = sum(n for n, _, _ in measured), sum(value for _, value, _ in measured)
    one_grain = (
        per_m3 / count if count else max(high for *_, high in measured) / poisson_interval(0)[1]
    )
    scale = sum(c.count * c.scale for c in classes) / count if count else classes[0].scale
    return Concentration(count, scale, *_per_m3(count, one_grain, 1))
