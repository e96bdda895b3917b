"""Where a run keeps its files, under results/ and reports/ in the current folder."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from kernelsweep.errors import BadInputError, shown, unknown

RESULTS, REPORTS = Path("results"), Path("reports")
LATEST = "latest"
NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9._-]{0,99}"


@dataclass(frozen=True)
class Run:
    name: str
    parent: Path = RESULTS
    """Another folder for the second looks that a run keeps inside its own."""

    def __post_init__(self) -> None:
        # Run names become paths and words in Snakemake's shell lines.
        if not re.fullmatch(NAME_PATTERN, self.name):
            raise BadInputError(
                f"run name {shown(self.name)} is not allowed: use up to 100 letters, digits, "
                "'.', '_' and '-', starting with a letter or a digit"
            )

    @classmethod
    def named(cls, name: str) -> "Run":
        """A run that need not exist yet, unless it is `latest`."""
        if name != LATEST:
            return cls(name)
        if not (RESULTS / LATEST).is_dir():
            raise BadInputError(f"there is no {LATEST} run in {RESULTS}/")
        return cls((RESULTS / LATEST).resolve().name)

    @classmethod
    def existing(cls, name: str) -> "Run":
        run = cls.named(name)
        if not run.description.exists():
            names = [each.name for each in cls.all()]
            raise BadInputError(
                unknown("run", name, names) if names else f"{RESULTS}/ holds no run"
            )
        return run

    @classmethod
    def all(cls) -> list["Run"]:
        names = sorted(path.parent.name for path in RESULTS.glob("*/run.json"))
        return [cls(name) for name in names if name != LATEST and re.fullmatch(NAME_PATTERN, name)]

    @property
    def folder(self) -> Path:
        return self.parent / self.name

    @property
    def report(self) -> Path:
        return REPORTS / self.name

    @property
    def description(self) -> Path:
        """The sweep that it belongs to, and its environment."""
        return self.folder / "run.json"

    @property
    def plan(self) -> Path:
        """What the sweep last asked for."""
        return self.folder / "plan.json"

    @property
    def pairing(self) -> Path:
        """What it is compared with."""
        return self.folder / "pairing.json"

    @property
    def analysis(self) -> Path:
        return self.folder / "analysis"

    @property
    def summary(self) -> Path:
        """The lines that end the run in the terminal."""
        return self.report / "summary.txt"

    @property
    def is_latest(self) -> bool:
        return (RESULTS / LATEST).resolve() == self.folder.resolve()

    def shard_file(self, shard: str) -> Path:
        return self.folder / "shards" / f"{shard}.json"

    def parquet(self, shard: str) -> Path:
        return self.folder / "records" / f"{shard}.parquet"

    def journals(self, shard: str) -> list[Path]:
        return sorted((self.folder / "journals").glob(f"{shard}.*.arrows"))

    def next_journal(self, shard: str) -> Path:
        attempt = max((int(path.name.split(".")[1]) for path in self.journals(shard)), default=0)
        return self.folder / "journals" / f"{shard}.{attempt + 1:03}.arrows"

    def is_finished(self, shard: str) -> bool:
        return self.parquet(shard).exists()

    def _shards_in(self, *patterns: str) -> list[str]:
        paths = (path for pattern in patterns for path in self.folder.glob(pattern))
        return sorted({path.name.partition(".")[0] for path in paths}, key=int)

    def planned_shards(self) -> list[str]:
        return self._shards_in("shards/[0-9]*.json")

    def started_shards(self) -> list[str]:
        return self._shards_in("journals/[0-9]*.arrows", "records/[0-9]*.parquet")

    def mark_latest(self, parent: Path) -> None:
        scratch = parent / f".{LATEST}.{os.getpid()}"
        scratch.unlink(missing_ok=True)
        scratch.symlink_to(self.name)
        if (parent / LATEST).is_dir() and not (parent / LATEST).is_symlink():
            # A copy that followed links made it a folder, which is not ours to drop.
            scratch.unlink()
        else:
            scratch.replace(parent / LATEST)
