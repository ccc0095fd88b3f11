"""Every setting, typed and described. docs/settings.md shows them in use."""

import re
from datetime import date
from pathlib import Path, PurePath
from typing import Annotated, Literal
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo, available_timezones

import msgspec
from msgspec import Meta, field

from pollenedge.frames.names import parse_name
from pollenedge.model.manifest import Probability
from pollenedge.settings.ebas import Ebas
from pollenedge.settings.section import Section
from pollenedge.support.errors import nearest_hint

MQTT_PORTS = {"mqtt": 1883, "mqtts": 8883}
TOPIC_LEVEL_RULE = "1 to 64 printable characters, without / + or #"

DEFAULT_BAUD = 921_600
EVERY_CLASS = "*"

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_LISTEN = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):[0-9]{1,5}", re.ASCII)
_CENTURY_S = 100 * 365 * 86400


def is_topic_level(name: str) -> bool:
    return 0 < len(name) <= 64 and name.isprintable() and not set(name) & set("/+#")


class ClockOffset(Section, frozen=True):
    """The operator's word on a run of files whose clock was wrong."""

    first_file: Annotated[int, Meta(ge=0)]
    """The running number of the first such zip."""
    seconds: Annotated[int, Meta(ge=-_CENTURY_S, le=_CENTURY_S)]
    """What to add to their times. 0 says that they are right as they are."""
    last_file: Annotated[int, Meta(ge=0)] | None = None
    """Left out: all later files."""

    def __post_init__(self) -> None:
        if self.last_file is not None and self.last_file < self.first_file:
            raise ValueError("last_file is below first_file")


class Instrument(Section, frozen=True):
    timezone: str = "UTC"
    """The zone of file names and JSON times."""
    flow_l_min: Annotated[float, Meta(gt=0, le=1000)] = 2.8
    """Litres of air sampled in a minute."""
    clock_offsets: tuple[ClockOffset, ...] = ()

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            zones = sorted(available_timezones())
            hint = nearest_hint(self.timezone, zones, "use a name such as 'Europe/Belgrade'")
            raise ValueError(f"unknown timezone {self.timezone!r}; {hint}") from None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def offset_s(self, number: int | None) -> int | None:
        """The offset given for a running number. Where ranges overlap, the later one holds."""
        for offset in sorted(self.clock_offsets, key=lambda offset: -offset.first_file):
            last = number if offset.last_file is None else offset.last_file
            if number is not None and last is not None and offset.first_file <= number <= last:
                return offset.seconds
        return None

    def named_minute(self, path: PurePath) -> int | None:
        """The minute that a file's name stands for, if it names one."""
        name = parse_name(path, self.zone)
        return name.minutes[0] + (self.offset_s(name.number) or 0) if name.minutes else None


class Taxon(Section, frozen=True):
    threshold: Probability | None = None
    """The least confidence that is counted. Left out: the bundle's."""
    season: tuple[str, str] | None = None
    """First and last day counted, as MM-DD in UTC. It may run over New Year."""
    scale: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    """Multiplies the concentration; fitted against a Hirst trap. Left out: 1."""

    def __post_init__(self) -> None:
        for day in self.season or ():
            try:
                month, day_of_month = re.findall(r"\A([0-9]{2})-([0-9]{2})\Z", day)[0]
                date(2000, int(month), int(day_of_month))  # a leap year
            except (IndexError, ValueError):
                raise ValueError(f"season day {day!r} is not MM-DD, such as '03-15'") from None


def taxon_settings(taxa: dict[str, Taxon], name: str) -> Taxon:
    """A class's own settings, and for those that it lacks the ones for every class."""
    own = msgspec.structs.asdict(taxa.get(name, Taxon()))
    given = {key: value for key, value in own.items() if value is not None}
    return msgspec.structs.replace(taxa.get(EVERY_CLASS, Taxon()), **given)


class Flagging(Section, frozen=True):
    low_confidence: Probability = 0.5
    """Flag a label less probable than this."""
    close_second: Probability = 0.1
    """Flag a label that leads the next class by less than this."""
    uncertainty: Probability = 0.2
    """Flag a particle whose epistemic uncertainty exceeds this."""
    watch: tuple[str, ...] = ()
    """Flag every particle with one of these labels."""
    budget_mb: Annotated[float, Meta(ge=0, le=1e6)] = 500
    """Disk for kept particles. The oldest make way."""
    samples_per_taxon: Annotated[int, Meta(ge=0, le=10_000)] = 20
    """Unflagged particles kept to compare with."""


class Location:
    """A folder's path, or the URL of another kind of source."""

    def __init__(self, text: str, folder: Path = Path()) -> None:
        self.scheme, self.host, self.port, self.user, self.path = "", "", None, None, folder / text
        self._text = str(self.path)
        if "://" in text:
            url = urlsplit(text)
            self.scheme, self.host, self.port = url.scheme, url.hostname or "", url.port
            self.user, self.path, self._text = url.username, Path(unquote(url.path) or "."), text
            is_complete = {
                "sftp": self.host and self.user,
                "tcp": self.host and self.port,
                "serial": url.path and not url.netloc,
            }
            if url.password is not None or not is_complete.get(self.scheme):
                raise ValueError(
                    "expected a folder, sftp://user@host/DATA, tcp://host:port or serial:///dev/…"
                )

    @property
    def is_stream(self) -> bool:
        return self.scheme in ("tcp", "serial")

    @property
    def is_loopback(self) -> bool:
        return self.host in _LOOPBACK_NAMES

    def __str__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Location) and self._text == other._text


class Source(Section, frozen=True):
    url: Location
    key_file: Path | None = None
    """SFTP: the private key to log in with."""
    known_hosts: Path | None = None
    """SFTP: the instrument's host key. Left out: the user's ~/.ssh/known_hosts."""
    keys: Path | None = None
    """ZeroMQ: a folder from `pollenedge keys`. Without, it listens on loopback only."""
    baud: Annotated[int, Meta(ge=300, le=10**8)] = DEFAULT_BAUD

    def __post_init__(self) -> None:
        if self.url.scheme == "sftp" and not self.key_file:
            raise ValueError("sftp needs a key_file to log in with")


class Mqtt(Section, frozen=True):
    url: str | None = None
    """mqtt://host[:port] or mqtts://host[:port]. Left out: an embedded broker on loopback."""
    embedded_port: Annotated[int, Meta(ge=1, le=65535)] = 1883
    protocol: Literal["auto", "5", 5, "3.1.1"] = "auto"
    """auto speaks 5, and 3.1.1 to a broker that has no more."""
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    """Certificates to verify an mqtts broker against. Left out: the system's."""
    cert_file: Path | None = None
    """A client certificate."""
    key_file: Path | None = None
    """Its private key. Left out: in cert_file."""
    home_assistant: bool = False
    """Announce the station to Home Assistant as a device."""
    discovery_prefix: str = "homeassistant"

    def __post_init__(self) -> None:
        if not all(map(is_topic_level, self.discovery_prefix.split("/"))):
            raise ValueError(f"each level of discovery_prefix must be {TOPIC_LEVEL_RULE}")
        if self.url is None:
            return
        # No message repeats the URL, which may hold a password.
        parts = urlsplit(self.url)
        if "@" in self.url:
            raise ValueError("url must hold no login; use username and password_file")
        if parts.scheme not in MQTT_PORTS or not parts.hostname or parts.port == 0:
            raise ValueError("url must be like mqtt://host:1883 or mqtts://host:8883")
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        is_local = parts.hostname in _LOOPBACK_NAMES
        if self.password_file and parts.scheme == "mqtt" and not is_local:
            raise ValueError("a password is not sent in clear to another host; use mqtts://")
        if (self.ca_file or self.cert_file) and parts.scheme == "mqtt":
            raise ValueError("ca_file and cert_file need an mqtts:// url")


class Storage(Section, frozen=True):
    budget_mb: Annotated[float, Meta(gt=0, le=1e7)] = 8000
    """For the whole store. Kept particles make way as the counts grow."""


class Web(Section, frozen=True):
    listen: str = "127.0.0.1:8750"
    """Where the page and the metrics are served. Empty: nowhere."""
    hosts: tuple[str, ...] = ()
    """Names under which it may be opened, besides addresses, localhost and this computer's."""

    def __post_init__(self) -> None:
        if self.listen and not (_LISTEN.fullmatch(self.listen) and 0 < self.address[1] < 2**16):
            raise ValueError('listen must be like "127.0.0.1:8750", or "" for no page')

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)


class Rules(Section, frozen=True, kw_only=True):
    """The settings that decide counts and flags, which `classify` shares with `run`."""

    instrument: Instrument = field(default_factory=Instrument)
    taxa: dict[str, Taxon] = field(default_factory=dict)
    flagging: Flagging = field(default_factory=Flagging)
    store: Storage = field(default_factory=Storage)


class Settings(Rules, frozen=True, kw_only=True):
    station: str
    """The name in the topics: pollen/<station>/..."""
    model: Path
    state_dir: Path
    source: Source
    mqtt: Mqtt = field(default_factory=Mqtt)
    web: Web = field(default_factory=Web)
    ebas: Ebas | None = None

    def __post_init__(self) -> None:
        if not is_topic_level(self.station):
            raise ValueError(f"station must be {TOPIC_LEVEL_RULE}")
