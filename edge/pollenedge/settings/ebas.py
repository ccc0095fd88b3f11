"""The settings for EBAS files. docs/exports.md shows them in use."""

import re
from typing import Annotated

from msgspec import Meta, field

from pollenedge.settings.section import Section

_Line = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f-\x9f\u2028\u2029]*\Z", max_length=255)]


class Person(Section, frozen=True):
    last_name: _Line
    first_name: _Line
    email: _Line

    def __post_init__(self) -> None:
        if not all(
            re.fullmatch(r'[^,;:"]*\w[^,;:"]*', n) for n in (self.last_name, self.first_name)
        ):
            raise ValueError('EBAS needs both names, without , ; : or "')
        if not re.fullmatch(r"[^@\s]+@[^@\s]+\.[^@\s]+", self.email):
            raise ValueError("email must be like 'name@example.org'")


class Ebas(Section, frozen=True, kw_only=True):
    """What an EBAS file says of its origin. EBAS gives out the codes."""

    station_code: str
    platform_code: str
    lab_code: str
    instrument_name: str
    method: str
    organisation: _Line
    acronym: _Line = ""
    unit: _Line = ""
    address: _Line = ""
    postcode: _Line = ""
    city: _Line = ""
    country: _Line = ""
    originators: Annotated[tuple[Person, ...], Meta(min_length=1)]
    submitters: tuple[Person, ...] = ()
    """Left out: the originators."""
    projects: Annotated[tuple[str, ...], Meta(min_length=1)] = ("AutoPollen_NRT",)
    components: dict[str, str] = field(default_factory=dict)
    """By class, where its name does not tell. "" leaves a class out."""

    def __post_init__(self) -> None:
        word = "[A-Za-z0-9_+-]{1,63}"
        for key, values, pattern, example in (
            ("station_code", [self.station_code], "[A-Z]{2}[0-9]{4}[A-Z]", "FI0038U"),
            ("platform_code", [self.platform_code], "[A-Z]{2}[0-9]{4}[A-Z]", "FI0038S"),
            ("lab_code", [self.lab_code], "[A-Z]{2}[0-9]{2}[A-Z]", "FI01L"),
            ("instrument_name", [self.instrument_name], word, "RapidE_1"),
            ("method", [self.method], word, "pollenedge"),
            ("projects", self.projects, word, "AutoPollen_NRT"),
        ):
            if not all(re.fullmatch(pattern, value) for value in values):
                raise ValueError(f"{key} must be like {example!r}")
        if self.station_code[:6] != self.platform_code[:6]:
            raise ValueError("station_code and platform_code may differ only in their last letter")
        if len(self.acronym) > 16:
            raise ValueError("acronym may have 16 characters")
