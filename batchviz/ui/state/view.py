"""All that one visitor looks at, as a value that fits in a link."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from batchviz.diagnosis import Settings
from batchviz.figures import Focus
from batchviz.figures.maps import Area
from batchviz.model import SettingsError
from batchviz.present.view_params import (
    Params,
    area_params,
    focus_params,
    parse_area,
    parse_focus,
    parse_number,
)


@dataclass(frozen=True)
class View:
    """What is left empty has a default: the worst batch, its own settings, and its first fault.

    Attributes:
        entry: The workspace entry; `seq_lens` is typed text that stands in for one.
        batch: The position of a result in the entry's diagnosis.
        settings: The visitor's settings, as JSON.
        column: The column that the inspector enlarges.
        picture: "map" or "timeline", on the Overview.
        tracks, area: What the map's rows are, such as "env", and the part of it that is in view.
        dimension: What the map is coloured by and curves are drawn of, such as `obs[3]`.
        unfolded: The column whose dimensions are all listed.
        sort: The order of the table of episodes, such as "length" or "-return".
        response, token: What is selected in a language model's batch, where `dimension` and `sort`
            are the colouring and the order of its responses.
        only, find: The kind of response that is listed, and the words that it must have.
        tokenizer: The id of the workspace's tokenizer that gives the text.
        other, other_batch: What Compare takes as "before".
        run: The run on the Live page; `follow` says whether to move on to each new batch.
    """

    entry: str = ""
    seq_lens: str = ""
    batch: int | None = None
    settings: str = ""
    focus: Focus | None = None
    column: str = ""
    picture: str = ""
    tracks: str = ""
    area: Area | None = None
    dimension: str = ""
    unfolded: str = ""
    sort: str = ""
    response: int | None = None
    token: int | None = None
    only: str = ""
    find: str = ""
    tokenizer: str = ""
    other: str = ""
    other_batch: int | None = None
    run: str = ""
    follow: bool = False

    @classmethod
    def from_params(cls, params: Mapping[str, str]) -> "View":
        """Return the view that a link gives. A parameter that makes no sense counts as absent."""
        return cls(
            entry=params.get("entry", ""),
            seq_lens=params.get("seq_lens", ""),
            batch=parse_number(params.get("batch")),
            settings=params.get("settings", ""),
            focus=parse_focus(params),
            column=params.get("column", ""),
            picture=params.get("picture", ""),
            tracks=params.get("tracks", ""),
            area=parse_area(params),
            dimension=params.get("dimension", ""),
            unfolded=params.get("unfolded", ""),
            sort=params.get("sort", ""),
            response=parse_number(params.get("response")),
            token=parse_number(params.get("at_token")),
            only=params.get("only", ""),
            find=params.get("find", ""),
            tokenizer=params.get("tokenizer", ""),
            other=params.get("other", ""),
            other_batch=parse_number(params.get("other_batch")),
            run=params.get("run", ""),
            follow=params.get("follow") == "True",
        )

    @property
    def params(self) -> Params:
        """The parameters of a link to it."""
        values = vars(self) | focus_params(self.focus or Focus()) | {"focus": None}
        values |= area_params(self.area)
        values["at_token"] = values.pop("token")  # In a link, `token` is the one that signs in.
        values["follow"] = self.follow or None
        return {name: str(value) for name, value in values.items() if value not in (None, "")}

    def patched(self, patch: Mapping[str, str]) -> "View":
        """Return the view with some parameters changed. A change of entry keeps only the run."""
        is_same = patch.get("entry", self.entry) == self.entry
        kept = replace(self, follow=False) if is_same else View(run=self.run)
        return View.from_params({**kept.params, **patch})

    def given_settings(self) -> Settings | None:
        """Return the visitor's settings, if there are any.

        Raises:
            SettingsError: They are wrong.
        """
        try:
            return Settings.from_dict(json.loads(self.settings)) if self.settings else None
        except (json.JSONDecodeError, AttributeError, RecursionError):
            raise SettingsError("The settings in this link are damaged.") from None
